import { memo } from "react";
import type { Overview } from "../../api/types";
import { PART_NAMES } from "../../components/Composition";
import { Waiting } from "../../components/Notice";
import { percent, plural } from "../../format";
import { holds } from "../../steps";
import { handoversIn, MARKS, MarkIcon } from "./marks";

export const ChartLegend = memo(({ overview, places }: { overview: Overview; places: number[] }) => (
  <>
    <ul className="legend" aria-label="The chart’s layers, from the bottom up, and its marks">
      {PART_NAMES.map(
        (name, part) =>
          places.some((at) => overview.parts[at]?.[part]) && (
            <li key={name}>
              <span className={`swatch part-${part}`} /> {name}
            </li>
          ),
      )}
      {MARKS.map((mark) => {
        const marked = places.filter((at) => holds(overview[mark.list], overview.steps[at] ?? 0)).length;
        return (
          marked > 0 && (
            <li key={mark.list} title="[ and ] jump between marked steps">
              <MarkIcon mark={mark} /> {plural(marked, mark.name.toLowerCase())}
            </li>
          )
        );
      })}
      {handoversIn(overview, places).length > 0 && (
        <li>
          <span className="handover" /> Another agent
        </li>
      )}
    </ul>
    {!overview.is_whole && (
      <Waiting>Reading the run: {percent(overview.parts.length / overview.steps.length)}</Waiting>
    )}
  </>
));
