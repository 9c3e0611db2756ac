import type { MouseEvent } from "react";
import type { Lane, Overview, Stretch } from "../../api/types";
import { go, type Route, tabHref } from "../../route";
import { clamp, labelledPlaces, placeOf } from "../../steps";

const STATUSES: Record<Stretch["status"], { mark: string; name: string; meaning: string }> = {
  verbatim: { mark: "✓", name: "Present", meaning: "in these words" },
  paraphrase: { mark: "≈", name: "Paraphrased", meaning: "in other words" },
  unsure: { mark: "±", name: "Unsure", meaning: "a related passage may or may not state it" },
  altered: { mark: "×", name: "Altered", meaning: "a passage says otherwise" },
  absent: { mark: "−", name: "Absent", meaning: "nothing says it" },
  unknown: { mark: "?", name: "Unknown", meaning: "the record cannot tell" },
};

export function passageHref(route: Route, step: number, place?: Pick<Stretch, "position" | "name" | "span">) {
  const tool = place?.position === null ? place.name : null;
  return tabHref(route, "timeline", {
    step,
    agent: null,
    message: place?.position,
    tool,
    span: place?.span?.join("-"),
  });
}

/** Stretches that differ only in where the passage is make one segment. */
function segmentsOf(stretches: Stretch[]) {
  const segments: { status: Stretch["status"]; first: number; last: number; stretches: Stretch[] }[] = [];
  for (const stretch of stretches) {
    const open = segments.at(-1);
    if (open?.status === stretch.status) {
      open.last = stretch.last;
      open.stretches.push(stretch);
    } else segments.push({ ...stretch, stretches: [stretch] });
  }
  return segments;
}

export function PresenceBar({ lane, overview, route }: { lane: Lane; overview: Overview; route: Route }) {
  const { steps } = overview;
  function openUnderPointer(event: MouseEvent, stretches: Stretch[]) {
    const bar = event.currentTarget.parentElement?.getBoundingClientRect();
    // A key has no position, and a click for a new tab is the browser's to handle.
    if (!bar || !event.detail || event.ctrlKey || event.metaKey) return;
    const under = Math.floor(((event.clientX - bar.left) / bar.width) * steps.length);
    // The step under the pointer may be another agent's.
    const step = steps[overview.agent_of.lastIndexOf(overview.agents.indexOf(lane.agent), under)] ?? 0;
    const stretch = stretches.findLast((each) => each.first <= step) ?? stretches[0];
    if (!stretch) return;
    event.preventDefault();
    go(passageHref(route, clamp(step, stretch.first, stretch.last), stretch));
  }
  return (
    <div className="presence">
      {segmentsOf(lane.stretches).map(({ status, first, last, stretches }) => {
        const [start, end] = [placeOf(steps, first), placeOf(steps, last) + 1];
        const range = first === last ? `step ${first}` : `steps ${first}–${last}`;
        const { mark, name } = STATUSES[status];
        const label = `${mark} ${name}, ${range}`;
        return (
          <a
            key={first}
            className={`segment ${status}`}
            style={{
              left: `${(100 * start) / steps.length}%`,
              width: `${(100 * (end - start)) / steps.length}%`,
            }}
            href={passageHref(route, first, stretches[0])}
            title={label}
            aria-label={label}
            onClick={(event) => openUnderPointer(event, stretches)}
          >
            <span className="long">{label}</span>
            <span className="short">{mark}</span>
          </a>
        );
      })}
    </div>
  );
}

export function PresenceLegend({ lanes }: { lanes: Lane[] }) {
  const shown = new Set<string>(lanes.flatMap((lane) => lane.stretches.map(({ status }) => status)));
  return (
    <ul className="presence-legend" aria-label="Legend">
      {Object.entries(STATUSES)
        .filter(([status]) => shown.has(status))
        .map(([status, { mark, name, meaning }]) => (
          <li key={status}>
            <span className={`status-key ${status}`}>{mark}</span> {name}: {meaning}
          </li>
        ))}
    </ul>
  );
}

export function StepAxis({ steps }: { steps: number[] }) {
  return (
    <div className="axis" aria-hidden>
      {labelledPlaces(steps, 10).map((at) => (
        <span key={at} style={{ left: `${(100 * (at + 0.5)) / steps.length}%` }}>
          {steps[at]}
        </span>
      ))}
    </div>
  );
}
