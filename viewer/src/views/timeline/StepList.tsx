import { CircleAlert, Ellipsis, LoaderCircle, MessageSquare, Wrench } from "lucide-react";
import { source } from "../../api/source";
import type { Overview, StepRow, Subject } from "../../api/types";
import { CompositionBar } from "../../components/Composition";
import { PagedList } from "../../components/VirtualList";
import { classes, count, spaced } from "../../format";
import { MarkIcon, marksAt } from "./marks";

const KINDS = {
  tool_call: Wrench,
  answer: MessageSquare,
  error: CircleAlert,
  pending: LoaderCircle,
  no_reply: Ellipsis,
};

interface Props {
  subject: Subject;
  overview: Overview;
  places: number[];
  peak: number;
  place: number;
  travel: (place: number) => void;
}

export function StepList({ subject, overview, places, peak, place, travel }: Props) {
  return (
    <div className="steps">
      <PagedList
        role="listbox"
        tabIndex={0}
        aria-label="Steps"
        aria-activedescendant={`step-${place}`}
        count={places.length}
        rowHeight={50}
        isEven
        target={{ row: place, align: "near", token: places.length }}
        queryKey={["steps", subject]}
        version={overview.version}
        load={(page) => source.steps(subject, page)}
        placeOf={(row) => places[row] ?? 0}
      >
        {(found, row) => {
          const at = places[row] ?? 0;
          return (
            // biome-ignore lint/a11y: the list has the focus and the keys, and names this row as active.
            <div
              id={`step-${row}`}
              className="step option"
              role="option"
              aria-selected={row === place}
              aria-setsize={places.length}
              aria-posinset={row + 1}
              onClick={() => travel(row)}
            >
              <span className="step-number">{overview.steps[at]}</span>
              {found && (
                <StepLine
                  row={found}
                  overview={overview}
                  agent={overview.agents[overview.agent_of[at] ?? -1]}
                  peak={peak}
                />
              )}
            </div>
          );
        }}
      </PagedList>
    </div>
  );
}

interface LineProps {
  row: StepRow;
  overview: Overview;
  agent?: string;
  peak: number;
}

export function StepLine({ row, overview, agent, peak }: LineProps) {
  const Icon = KINDS[row.kind];
  return (
    <>
      <span className={classes("gist clipped", row.kind === "tool_call" && "mono")} title={row.gist}>
        {row.gist}
      </span>
      <span className="number">
        {row.is_estimate && "~"}
        {count(row.tokens)}
        <span className="unseen"> tokens</span>
      </span>
      <span className="step-facts muted">
        <Icon className={classes(row.kind === "pending" && "spinning")} />
        <span className="kind">{spaced(row.kind)}</span>
        {agent && <span className="clipped">· {agent}</span>}
        {marksAt(overview, row.step).map((mark) => (
          <span key={mark.list} className={`step-mark ${mark.list}`}>
            <MarkIcon mark={mark} /> {mark.name.toLowerCase()}
          </span>
        ))}
      </span>
      <CompositionBar parts={row.parts} scale={Math.max(1, peak, row.tokens)} />
    </>
  );
}
