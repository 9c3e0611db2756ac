import type { Overview } from "../../api/types";
import { holds } from "../../steps";

/** Each has a shape of its own, drawn around the origin. Where two share a place, the first is shown. */
export const MARKS = [
  {
    list: "errors",
    name: "Error",
    shape: "M-3-4.5 0-1.5 3-4.5 4.5-3 1.5 0 4.5 3 3 4.5 0 1.5-3 4.5-4.5 3-1.5 0-4.5-3z",
  },
  { list: "compactions", name: "Compaction", shape: "M0-5 5 0 0 5-5 0z" },
  { list: "evictions", name: "Eviction", shape: "M-4.5-3.5h9L0 4.5z" },
] as const;

export type Mark = (typeof MARKS)[number];

export function marksAt(overview: Overview, step: number): Mark[] {
  return MARKS.filter((mark) => holds(overview[mark.list], step));
}

export function MarkIcon({ mark }: { mark: Mark }) {
  return (
    <svg className={`mark ${mark.list}`} viewBox="-6 -6 12 12" aria-hidden="true">
      <path d={mark.shape} />
    </svg>
  );
}

const MOST_HANDOVERS = 120;

/** Where the listed steps pass to another agent, which would look like a loss. None if they would be a blur. */
export function handoversIn({ agent_of: agents }: Overview, places: number[]): number[] {
  const found = places.flatMap((place, at) =>
    at && agents[place] !== agents[places[at - 1] ?? 0] ? at : [],
  );
  return found.length > MOST_HANDOVERS ? [] : found;
}
