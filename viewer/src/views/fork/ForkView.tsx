import { useMutation, useQueryClient } from "@tanstack/react-query";
import { ArchiveRestore, ListEnd, ListPlus, Pencil, SlidersHorizontal, Trash2, Undo2 } from "lucide-react";
import { useState } from "react";
import { useLatest } from "../../api/queries";
import { server } from "../../api/server";
import type { DraftLine, Edit, ForkOrder } from "../../api/types";
import { Role } from "../../components/Badges";
import { Failure, Notice, Waiting } from "../../components/Notice";
import { StepPicker } from "../../components/StepPicker";
import { PagedList, type Target } from "../../components/VirtualList";
import { change, go, hrefOf, numberIn, type Route } from "../../route";
import { clamp, placeOf } from "../../steps";
import type { ViewProps } from "../SessionView";
import { type Options, useEdits, useOptions } from "./draft";
import { EditDialog, type Editing } from "./EditDialog";
import { ForkRun } from "./ForkRun";
import { Launch } from "./Launch";
import { RestoreDialog } from "./RestoreDialog";
import "./fork.css";

const CHANGES = { same: "", added: "good", removed: "bad", changed: "caution" };

export function ForkView({ route, subject: { id }, overview: { steps } }: ViewProps) {
  const [options, setOptions] = useOptions(id);
  // Fixed once, so that a run that grows does not move the fork under its edits.
  const [last] = useState(steps.at(-1) ?? 0);
  const job = route.params.get("job");
  if (job) return <ForkRun job={job} route={route} />;
  const place = clamp(placeOf(steps, numberIn(route.params, "step") ?? last), 0, steps.length - 1);
  const step = steps[place] ?? 0;
  const picker = <StepPicker steps={steps} place={place} travel={(to) => change({ step: steps[to] })} />;
  return (
    <Draft
      key={step}
      route={route}
      id={id}
      step={step}
      picker={picker}
      options={options}
      onOptions={setOptions}
    />
  );
}

interface DraftProps {
  route: Route;
  id: string;
  step: number;
  picker: React.ReactNode;
  options: Options;
  onOptions: (options: Options) => void;
}

function Draft({ route, id, step, picker, options, onOptions }: DraftProps) {
  const { listed, edits, add, remove } = useEdits(id, step);
  const order: ForkOrder = { step, edits, ...options };
  const { data, error, isStale } = useLatest("draft", { id, order }, (asked) =>
    server.draft(id, asked.order),
  );
  const panel = data?.answer;
  const shown: ForkOrder = { step, edits: data?.question.order.edits };
  const [editing, setEditing] = useState<Editing | "restore">();
  const [target, setTarget] = useState<Target>();
  async function make(edit: Edit) {
    const { edited_lines: lines } = await add(edit);
    const row = lines.find((line) => !panel?.edited_lines.includes(line));
    if (row !== undefined) setTarget({ row, align: "near", token: edit });
    setEditing(undefined);
  }
  const drop = useMutation({ mutationFn: (position: number) => make({ kind: "drop", position }) });
  const queries = useQueryClient();
  const start = useMutation({
    mutationFn: () => server.startFork(id, order),
    onSuccess({ job_id }) {
      queries.invalidateQueries({ queryKey: ["running forks"] });
      go(hrefOf(route, { step, job: job_id }));
    },
  });

  function line({ change: state, position, role, text }: DraftLine) {
    const isKept = position !== null && state !== "removed";
    const dropped = edits.findIndex((edit) => edit.kind === "drop" && edit.position === position);
    const action = (label: string, Icon: typeof Pencil, act: () => void) => (
      <button
        type="button"
        className="quiet icon"
        aria-label={`${label} message ${position}`}
        title={label}
        onClick={act}
      >
        <Icon />
      </button>
    );
    return (
      <div className={`draft-line ${state} ${CHANGES[state]}`}>
        <span className="position">{position ?? "+"}</span>
        <Role role={role} />
        <span className="draft-text">{text}</span>
        {state !== "same" && <span className={`tag ${CHANGES[state]}`}>{state}</span>}
        <span className="actions">
          {isKept && action("Edit", Pencil, () => setEditing({ kind: "edit", position, role }))}
          {isKept && action("Insert before", ListPlus, () => setEditing({ kind: "insert", position }))}
          {/* One button for both, so that it keeps the focus. */}
          {isKept
            ? action("Drop", Trash2, () => drop.mutate(position))
            : dropped >= 0 && action("Keep", Undo2, () => remove(dropped))}
        </span>
      </div>
    );
  }

  return (
    <div className="split fork">
      <section className="draft" aria-label="The context to send">
        <div className="line draft-bar">
          {picker}
          <span className="spacer" />
          {panel && (
            <>
              <button type="button" onClick={() => setEditing("restore")}>
                <ArchiveRestore /> Restore a lost message
              </button>
              <button
                type="button"
                onClick={() => setEditing({ kind: "insert", position: panel.message_count })}
              >
                <ListEnd /> Append
              </button>
              <button type="button" onClick={() => setEditing({ kind: "set" })}>
                <SlidersHorizontal /> Model or parameter
              </button>
            </>
          )}
        </div>
        {route.params.has("limit") && (
          <Notice level="note">A fork starts from this context, not from the simulated one.</Notice>
        )}
        {error && <Failure error={error} />}
        {drop.error && <Failure error={drop.error} />}
        {!panel && !error && <Waiting>Preparing the step…</Waiting>}
        {panel && (
          <PagedList
            className="reading"
            count={panel.line_count}
            rowHeight={52}
            isEven
            target={isStale ? undefined : target}
            queryKey={["draft lines", id, step]}
            version={shown}
            load={(page) => server.draftLines(id, shown, page)}
          >
            {(found) => found && line(found)}
          </PagedList>
        )}
      </section>
      <Launch
        step={step}
        panel={panel}
        edits={listed}
        options={options}
        isReady={!isStale && !start.isPending}
        error={start.error}
        onOptions={onOptions}
        onRemove={remove}
        onStart={start.mutate}
      />
      {editing === "restore" && (
        <RestoreDialog id={id} step={step} make={make} onClose={() => setEditing(undefined)} />
      )}
      {editing && editing !== "restore" && (
        <EditDialog
          id={id}
          order={shown}
          editing={editing}
          make={make}
          onClose={() => setEditing(undefined)}
        />
      )}
    </div>
  );
}
