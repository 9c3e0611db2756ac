import { memo, type PointerEvent, useLayoutEffect, useRef, useState } from "react";
import type { Overview } from "../../api/types";
import { PART_NAMES, PartList, sum } from "../../components/Composition";
import { compact, count, plural } from "../../format";
import { clamp, labelledPlaces, placeOf, ticksUpTo } from "../../steps";
import { handoversIn, MARKS, MarkIcon, marksAt } from "./marks";

const [LEFT, RIGHT, TOP, BOTTOM, HEIGHT] = [40, 8, 8, 34, 122];
const FLOOR = HEIGHT - BOTTOM;
// The limit is drawn if it is within so many times the peak. Further off it would flatten the chart.
const NEAR = 2;
const MARK_SPACING = 10;

interface Series {
  overview: Overview;
  places: number[];
  steps: number[];
  peak: number;
}

export function TokenChart({
  place,
  travel,
  ...series
}: Series & { place: number; travel: (place: number) => void }) {
  const { overview, places, steps } = series;
  const frame = useRef<HTMLDivElement>(null);
  const [width, setWidth] = useState(0);
  const [hovered, setHovered] = useState<number>();
  useLayoutEffect(() => {
    const observer = new ResizeObserver(([entry]) => setWidth(entry?.contentRect.width ?? 0));
    if (frame.current) observer.observe(frame.current);
    return () => observer.disconnect();
  }, []);

  const each = (width - LEFT - RIGHT) / steps.length;
  const middleOf = (at: number) => LEFT + (at + 0.5) * each;
  function onPointer(event: PointerEvent<HTMLDivElement>) {
    const x = event.clientX - event.currentTarget.getBoundingClientRect().left;
    const at = clamp(Math.floor((x - LEFT) / each), 0, steps.length - 1);
    if (event.type === "pointerdown") event.currentTarget.setPointerCapture(event.pointerId);
    if (event.currentTarget.hasPointerCapture(event.pointerId)) travel(at);
    setHovered(at);
  }
  const tip = hovered === undefined ? undefined : overview.parts[places[hovered] ?? -1];
  const cursor = Math.max(each, 2);
  return (
    <div
      ref={frame}
      className="chart"
      role="slider"
      tabIndex={0}
      aria-label="Step on the token chart"
      aria-valuemin={steps[0]}
      aria-valuemax={steps.at(-1)}
      aria-valuenow={steps[place]}
      onPointerDown={onPointer}
      onPointerMove={onPointer}
      onPointerLeave={() => setHovered(undefined)}
    >
      <svg width={width} height={HEIGHT} aria-hidden="true">
        {width > 0 && <Plot {...series} width={width} />}
        {width > 0 && (
          <rect
            className="cursor"
            x={middleOf(place) - cursor / 2}
            y={2}
            width={cursor}
            height={FLOOR + 13}
            rx={2}
          />
        )}
      </svg>
      {tip && hovered !== undefined && (
        <div className="tooltip" style={{ left: clamp(middleOf(hovered), 110, width - 110) }}>
          <b>
            Step {steps[hovered]} · {plural(sum(tip), "token")}
          </b>
          <div className="clipped muted">{overview.agents[overview.agent_of[places[hovered] ?? 0] ?? 0]}</div>
          <PartList parts={tip} className="parts" />
          {marksAt(overview, steps[hovered] ?? 0).map((mark) => (
            <div key={mark.list}>
              <MarkIcon mark={mark} /> {mark.name}
            </div>
          ))}
        </div>
      )}
    </div>
  );
}

const Plot = memo(({ overview, places, steps, peak, width }: Series & { width: number }) => {
  const room = width - LEFT - RIGHT;
  const x = (at: number) => Math.round(10 * (LEFT + (at * room) / steps.length)) / 10;
  const columns = columnsOf(overview, places, Math.ceil((2 * places.length) / room));
  const near = columns.filter((column) => column.limit <= NEAR * peak);
  const top = Math.max(1, peak, ...near.map((column) => column.limit));
  const y = (tokens: number) => Math.round(10 * (FLOOR - (tokens / top) * (FLOOR - TOP))) / 10;
  const taken = new Set<number>();
  const gaps = room / steps.length < MARK_SPACING ? [] : [...steps.keys()].slice(1);
  const handovers = handoversIn(overview, places);
  return (
    <>
      {ticksUpTo(peak && top, 3).map((tokens) => (
        <g key={tokens} className="tick">
          <line x1={LEFT} x2={width - RIGHT} y1={y(tokens)} y2={y(tokens)} />
          <text x={LEFT - 6} y={y(tokens) + 3.5} textAnchor="end">
            {compact(tokens)}
          </text>
        </g>
      ))}
      {/* The top layer first, so that each lower one covers it. */}
      {[...PART_NAMES.keys()].reverse().map((part) => {
        const outline = columns.map(({ end, parts }) => `V${y(sum(parts.slice(0, part + 1)))}H${x(end)}`);
        return (
          <path
            key={part}
            className={`layer part-${part}`}
            d={`M${LEFT} ${FLOOR}${outline.join("")}V${FLOOR}z`}
          />
        );
      })}
      <path className="gaps" d={gaps.map((at) => `M${x(at)} ${TOP}V${FLOOR}`).join("")} />
      <path className="handovers" d={handovers.map((at) => `M${x(at)} 2V${FLOOR}`).join("")} />
      {near.length > 0 && (
        <g className="limit">
          <path d={near.map(({ start, end, limit }) => `M${x(start)} ${y(limit)}H${x(end)}`).join("")} />
          <text x={LEFT + 4} y={y(near[0]?.limit ?? 0) + (y(near[0]?.limit ?? 0) < 24 ? 13 : -5)}>
            limit {count(near[0]?.limit ?? 0)}
          </text>
        </g>
      )}
      {MARKS.flatMap((mark) =>
        overview[mark.list].map((step) => {
          const at = placeOf(steps, step);
          const slot = Math.floor(x(at + 0.5) / MARK_SPACING);
          if (steps[at] !== step || taken.has(slot)) return null;
          taken.add(slot);
          const transform = `translate(${x(at + 0.5)} ${FLOOR + 8})`;
          return <path key={step} className={`mark ${mark.list}`} d={mark.shape} transform={transform} />;
        }),
      )}
      {labelledPlaces(steps, Math.max(2, room / 90)).map((at) => (
        <text
          key={at}
          className="tick"
          x={Math.min(x(at + 0.5), width - 16)}
          y={HEIGHT - 5}
          textAnchor="middle"
        >
          {steps[at]}
        </text>
      ))}
    </>
  );
});

/** Where steps must share a column it shows their largest, so that no peak is hidden. */
function columnsOf(overview: Overview, places: number[], share: number) {
  const columns = [];
  for (let start = 0; start < places.length; start += share) {
    const end = Math.min(places.length, start + share);
    const total = (at: number) => sum(overview.parts[at] ?? []);
    const largest = places.slice(start, end).reduce((best, at) => (total(at) > total(best) ? at : best));
    const [parts, limit] = [overview.parts[largest], overview.limits[largest]];
    if (parts && limit) columns.push({ start, end, parts, limit });
  }
  return columns;
}
