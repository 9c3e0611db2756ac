import { useMutation, useQuery } from "@tanstack/react-query";
import { GitCompareArrows, Pencil, Square } from "lucide-react";
import { useOverview } from "../../api/queries";
import { server } from "../../api/server";
import { source } from "../../api/source";
import type { ForkResult } from "../../api/types";
import { Status } from "../../components/Badges";
import { sum } from "../../components/Composition";
import { Failure, Notice, Sentence, Waiting } from "../../components/Notice";
import { PagedList } from "../../components/VirtualList";
import { count, plural } from "../../format";
import { type Route, sessionHref, tabHref } from "../../route";
import { placeOf } from "../../steps";
import { ChangeTag } from "../context/FileChanges";
import { StepLine } from "../timeline/StepList";
import { forThisPage } from "./advice";

export function ForkRun({ job, route }: { job: string; route: Route }) {
  const {
    data: fork,
    error,
    refetch,
  } = useQuery({
    queryKey: ["job", job],
    queryFn: () => server.fork(job),
    refetchInterval: ({ state }) => state.data?.state === "running" && 400,
  });
  const stop = useMutation({ mutationFn: () => server.stopFork(job), onSettled: () => refetch() });
  const id = fork?.session_id;
  const isRunning = fork?.state === "running";
  return (
    <div className="scroller">
      <div className="fork-run">
        <div className="line">
          <h2>Fork{fork && ` at step ${fork.step}`}</h2>
          <span role="status">{fork && <Status status={fork.state} />}</span>
          <span className="spacer" />
          {isRunning && (
            <button type="button" disabled={stop.isPending} onClick={() => stop.mutate()}>
              <Square /> {stop.isPending ? "Stopping…" : "Stop"}
            </button>
          )}
          {!isRunning && (
            <a className="button" href={tabHref(route, "fork")}>
              <Pencil /> Edit again
            </a>
          )}
          {fork && id && !isRunning && (
            <>
              <a className="button" href={sessionHref(id, "timeline", { step: fork.step })}>
                Open the fork
              </a>
              <a className="button primary" href={sessionHref(fork.parent, "divergence", { with: id })}>
                <GitCompareArrows /> Compare with its parent
              </a>
            </>
          )}
        </div>
        {error && <Failure error={error} />}
        {fork?.error && (
          <Notice level="error">
            <Sentence text={fork.error} />
          </Notice>
        )}
        {fork?.result && fork.result.replies.length > 0 && <Result result={fork.result} />}
        {id && fork?.result && fork.result.files.length > 0 && <Files id={id} files={fork.result.files} />}
        {isRunning && !id && <Waiting>Starting…</Waiting>}
        {fork && id && <LiveSteps id={id} from={fork.step} />}
        {fork?.output && (
          <details className="card" open={fork.state !== "stopped"}>
            <summary>What the program printed</summary>
            <pre className="text">{fork.output}</pre>
          </details>
        )}
      </div>
    </div>
  );
}

function Result({ result }: { result: ForkResult }) {
  const changed = result.first_changed_step;
  return (
    <section className="card replies" aria-label="Replies">
      <h3>
        {changed === null
          ? "The replies are as in the parent"
          : `The replies first differ at step ${changed}`}
      </h3>
      <p className="muted">
        {plural(result.served_steps, "step")} served from the record, {count(result.live_steps)} live.{" "}
        {plural(result.tokens_spent, "token")} spent, {count(result.tokens_saved)} saved.
      </p>
      {result.notes.map((note) => (
        <Notice key={note} level="note">
          <Sentence text={forThisPage(note)} />
        </Notice>
      ))}
      <table>
        <thead>
          <tr>
            <th>Step</th>
            <th>Parent</th>
            <th>Fork</th>
          </tr>
        </thead>
        <tbody>
          {result.replies
            .filter((reply) => reply.step !== null)
            .map((reply) => (
              <tr key={reply.step}>
                <th scope="row">
                  {reply.step}{" "}
                  <span className={`tag ${reply.changed ? "caution" : ""}`}>
                    {reply.changed ? "changed" : "same"}
                  </span>
                </th>
                <td className="text">{reply.before ?? <span className="muted">It had ended.</span>}</td>
                <td className="text">{reply.after}</td>
              </tr>
            ))}
        </tbody>
      </table>
    </section>
  );
}

const MOST_FILES = 50;

function Files({ id, files }: { id: string; files: ForkResult["files"] }) {
  return (
    <section className="card" aria-label="Files">
      <h3>{plural(files.length, "file")} ended otherwise than in the parent</h3>
      {files.slice(0, MOST_FILES).map(({ path, change }) => (
        <div key={path} className="line">
          <ChangeTag change={change} /> <span className="text mono">{path}</span>
        </div>
      ))}
      <p className="muted">
        {files.length > MOST_FILES && `The first ${MOST_FILES} are shown. `}
        To get the fork’s files: <code>timemachine checkout {id} DIR</code>
      </p>
    </section>
  );
}

function LiveSteps({ id, from }: { id: string; from: number }) {
  const { data: overview } = useOverview({ id });
  const first = placeOf(overview?.steps ?? [], from);
  const live = (overview?.steps.length ?? 0) - first;
  if (!overview || !live) return <Waiting>Serving the steps before {from} from the record…</Waiting>;
  const peak = overview.parts.reduce((most, parts) => Math.max(most, sum(parts)), 0);
  return (
    <section className="card live-steps" aria-label="Live steps">
      <h3>Live steps</h3>
      <PagedList
        count={live}
        rowHeight={50}
        isEven
        target={{ row: live - 1, align: "near" }}
        queryKey={["steps", { id }]}
        version={overview.version}
        load={(page) => source.steps({ id }, page)}
        placeOf={(row) => first + row}
      >
        {(row, at) =>
          row && (
            <a className="step option" href={sessionHref(id, "timeline", { step: row.step })}>
              <span className="step-number">{row.step}</span>
              <StepLine
                row={row}
                overview={overview}
                agent={overview.agents[overview.agent_of[first + at] ?? -1]}
                peak={peak}
              />
            </a>
          )
        }
      </PagedList>
    </section>
  );
}
