import { Braces, FileDiff, GitFork } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useLatest } from "../../api/queries";
import { report, source } from "../../api/source";
import type { Subject } from "../../api/types";
import { Failure, Waiting } from "../../components/Notice";
import { PAGE, PagedList, type Target } from "../../components/VirtualList";
import { plural } from "../../format";
import { change, numberIn, type Route, tabHref } from "../../route";
import { ContextSummary, Provenance } from "./ContextSummary";
import { FileChanges } from "./FileChanges";
import { RawRequest } from "./RawRequest";
import { type Passage, Row } from "./Row";
import "./context.css";

// The server takes this position for the tool definitions.
const TOOLS = -1;

interface Props {
  route: Route;
  subject: Subject;
  version: string;
  step: number;
  agent?: string;
  picker: ReactNode;
}

function passageIn(params: URLSearchParams): Passage | undefined {
  const [start = 0, end = 0] = params.get("span")?.split("-").map(Number) ?? [];
  const tool = params.get("tool") ?? undefined;
  const position = numberIn(params, "message") ?? (tool === undefined ? undefined : TOOLS);
  return position === undefined ? undefined : { position, tool, start, end };
}

export function ContextPane({ route, subject, version, step, agent, picker }: Props) {
  const passage = passageIn(route.params);
  const wanted = { subject, version, step, message: passage?.position };
  const { data, error, isStale } = useLatest("context", wanted, (asked) =>
    source.context(asked.subject, asked.step, asked.message),
  );
  const [jump, setJump] = useState<Target & { identity: string }>();
  const files = useLatest("files", { id: subject.id, step, version }, (asked) =>
    source.files(asked.id, asked.step, { offset: 0, count: PAGE }),
  );
  const changed = files.data?.answer;
  const isRaw = !report && route.params.has("raw");
  const isFiles = !isRaw && route.params.has("files");

  const [asked, panel] = [data?.question, data?.answer];
  const identity = JSON.stringify([asked?.subject, asked?.step, asked?.message, panel?.head.row_count]);
  const opening: Target | undefined =
    panel &&
    (asked?.message === undefined
      ? { row: panel.head.row_count - 1, align: "end" }
      : { row: panel.focus, align: "center" });
  return (
    <section className="context" aria-label="Context" aria-busy={isStale} data-step={panel?.head.step}>
      <div className="context-head">
        <div className="line">
          {picker}
          {panel && <Provenance head={panel.head} />}
          <span className="clipped muted">{[agent, panel?.head.model].filter(Boolean).join(" · ")}</span>
          <span className="spacer" />
          {isFiles || files.error || changed?.total || changed?.notes.length ? (
            <button
              type="button"
              aria-pressed={isFiles}
              onClick={() => change({ files: !isFiles, raw: null })}
            >
              <FileDiff /> {changed?.total ? `${plural(changed.total, "file")} changed` : "Files"}
            </button>
          ) : null}
          {!report && (
            <>
              <button type="button" aria-pressed={isRaw} onClick={() => change({ raw: !isRaw, files: null })}>
                <Braces /> Raw request
              </button>
              <a className="button" href={tabHref(route, "fork", { step })}>
                <GitFork /> Fork here
              </a>
            </>
          )}
        </div>
        {panel && (
          <ContextSummary
            head={panel.head}
            onJump={(row) => {
              change({ raw: null, files: null });
              setJump({ row, align: "start", token: {}, identity });
            }}
          />
        )}
      </div>
      {error && <Failure error={error} />}
      {!panel && !error && <Waiting>Reading the context…</Waiting>}
      {isRaw && <RawRequest id={subject.id} step={step} version={version} />}
      {isFiles && files.error && <Failure error={files.error} />}
      {isFiles && !files.error && files.data && (
        <FileChanges key={files.data.question.step} {...files.data.question} panel={files.data.answer} />
      )}
      {!isRaw && !isFiles && asked && panel && (
        <PagedList
          className="reading rows"
          role="region"
          aria-label="Messages"
          tabIndex={0}
          count={panel.head.row_count}
          rowHeight={72}
          identity={identity}
          target={jump?.identity === identity ? jump : opening}
          queryKey={["rows", asked]}
          known={panel}
          load={(page) => source.rows(asked.subject, asked.step, page)}
        >
          {(row, at) =>
            row && (
              <Row
                row={row}
                head={panel.head}
                route={route}
                passage={asked.step === step ? passage : undefined}
                loadWhole={async () =>
                  (await source.rows(asked.subject, asked.step, { offset: at, count: 1 }, true))[0]
                }
              />
            )
          }
        </PagedList>
      )}
    </section>
  );
}
