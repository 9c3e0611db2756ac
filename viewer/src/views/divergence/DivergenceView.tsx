import { useQuery } from "@tanstack/react-query";
import { ArrowLeftRight, CircleCheck, CircleHelp, GitCompareArrows, Split } from "lucide-react";
import { server } from "../../api/server";
import type { DivergencePanel, SessionRow } from "../../api/types";
import { Failure, Waiting } from "../../components/Notice";
import { spaced, when } from "../../format";
import { useTravelKeys } from "../../keys";
import { change, go, numberIn, type Route, sessionHref } from "../../route";
import { clamp } from "../../steps";
import type { ViewProps } from "../SessionView";
import { AlignedSteps } from "./AlignedSteps";
import { SideBySide } from "./SideBySide";
import "./divergence.css";

// Older ones are chosen by ticking them in the list of sessions.
const MOST_LISTED = 300;

export function DivergenceView({ route, overview }: ViewProps) {
  const a = overview.session.session_id;
  const b = route.params.get("with") ?? overview.session.parent ?? "";
  const listed = useQuery({
    queryKey: ["sessions", "choices"],
    queryFn: () => server.sessions({ offset: 0, count: MOST_LISTED }),
    staleTime: 0,
  });
  const sessions = listed.data?.sessions ?? [overview.session];
  const other = sessions.find((each) => each.session_id === b || each.name === b);
  const isLive = overview.session.status === "recording" || other?.status === "recording";
  const { data: panel, error } = useQuery({
    queryKey: ["versus", a, b],
    queryFn: () => server.versus(a, b),
    enabled: b !== "",
    staleTime: 0,
    refetchOnWindowFocus: false,
    refetchInterval: isLive && 3000,
  });
  const compare = (first: string, second: string) => go(sessionHref(first, "divergence", { with: second }));
  return (
    <>
      <div className="versus">
        <div className="line">
          <Picker side="A" sessions={sessions} value={a} onPick={(id) => compare(id, b)} />
          <button
            type="button"
            className="quiet icon"
            aria-label="Swap A and B"
            title="Swap A and B"
            disabled={!b}
            onClick={() => compare(b, a)}
          >
            <ArrowLeftRight />
          </button>
          <Picker
            side="B"
            sessions={sessions}
            value={other?.session_id ?? b}
            onPick={(id) => compare(a, id)}
          />
        </div>
        {panel && <Verdict panel={panel} />}
      </div>
      {error && <Failure error={error} />}
      {b && !panel && !error && <Waiting>Lining the runs up…</Waiting>}
      {!b && (
        <div className="empty">
          <GitCompareArrows className="emblem" />
          <h2>Where did two runs part?</h2>
          <p>
            Choose a second session as B. You will see the first step at which the contexts differ, and why.
          </p>
        </div>
      )}
      {panel && panel.aligned_steps.length > 0 && (
        <Comparison
          route={route}
          panel={panel}
          ids={[a, b]}
          names={[overview.session.name, other?.name ?? b]}
        />
      )}
    </>
  );
}

interface PickerProps {
  side: string;
  sessions: SessionRow[];
  value: string;
  onPick: (id: string) => void;
}

function Picker({ side, sessions, value, onPick }: PickerProps) {
  return (
    <label className="line picker">
      <span className="side" aria-hidden>
        {side}
      </span>
      <select aria-label={`Session ${side}`} value={value} onChange={(event) => onPick(event.target.value)}>
        {!sessions.some((each) => each.session_id === value) && (
          <option value={value}>{value || "Choose a session…"}</option>
        )}
        {sessions.map((each) => (
          <option key={each.session_id} value={each.session_id}>
            {each.name} · {each.session_id} · {when(each.created_at)}
          </option>
        ))}
      </select>
    </label>
  );
}

function Verdict({ panel }: { panel: DivergencePanel }) {
  const [Icon, tone, verdict] =
    panel.step_a !== null
      ? [Split, "bad", `Cause: ${spaced(panel.cause ?? "unknown")}`]
      : panel.uncompared_steps.length > 0
        ? [CircleHelp, "caution", "Not all compared"]
        : [CircleCheck, "good", "No divergence"];
  return (
    <div className="parting">
      <span className={`badge ${tone}`}>
        <Icon />
        {verdict}
      </span>
      <p>
        {panel.summary} <span className="muted">{panel.notes.join(" ")}</span>
      </p>
    </div>
  );
}

interface ComparisonProps {
  route: Route;
  panel: DivergencePanel;
  ids: [string, string];
  names: [string, string];
}

function Comparison({ route, panel, ids, names }: ComparisonProps) {
  const pairs = panel.aligned_steps;
  const parting = panel.step_a === null ? 0 : pairs.findIndex((pair) => pair.step_a === panel.step_a);
  const place = clamp(numberIn(route.params, "at") ?? parting, 0, pairs.length - 1);
  const travel = (at: number) => change({ at });
  useTravelKeys(place, pairs.length, travel);
  const pair = pairs[place];
  return (
    <div className="split narrow">
      <AlignedSteps key={String(ids)} panel={panel} place={place} travel={travel} />
      {pair && <SideBySide pair={pair} ids={ids} names={names} isUnfolded={route.params.has("unfolded")} />}
    </div>
  );
}
