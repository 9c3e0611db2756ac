import { keepPreviousData, useMutation, useQuery, useQueryClient } from "@tanstack/react-query";
import { GitCompareArrows, Search, Upload } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { server } from "../../api/server";
import { type SessionRow, STATUSES } from "../../api/types";
import { Dialog, DialogActions } from "../../components/Dialog";
import { Failure, Notice, Sentence, Waiting } from "../../components/Notice";
import { TopBar } from "../../components/TopBar";
import { PAGE, PagedList } from "../../components/VirtualList";
import { capitalised, count, plural } from "../../format";
import { change, go, type Route, sessionHref } from "../../route";
import { DropZone } from "./DropZone";
import { SessionLine } from "./SessionLine";
import "./sessions.css";

const MOST_FILES_NAMED = 5;
const VERDICTS = ["passed", "failed", "unknown"];

// So that coming back from a session finds the list where it was.
let scrolledTo = 0;

export function SessionsView({ route }: { route: Route }) {
  const filter = {
    search: route.params.get("search") ?? "",
    status: STATUSES.find((each) => each === route.params.get("status")),
    outcome: route.params.get("outcome") || undefined,
  };
  const queries = useQueryClient();
  const list = useQuery({
    queryKey: ["sessions", filter],
    queryFn: () => server.sessions({ ...filter, offset: 0, count: PAGE }),
    placeholderData: keepPreviousData,
    refetchInterval: 2000,
    staleTime: 0,
  });
  const upload = useMutation({
    mutationFn: server.importFiles,
    onSuccess() {
      change({ search: null, status: null, outcome: null });
      return queries.invalidateQueries({ queryKey: ["sessions"] });
    },
  });
  const picker = useRef<HTMLInputElement>(null);
  const [chosen, setChosen] = useState<string[]>([]);
  const [doomed, setDoomed] = useState<SessionRow>();
  const [leftFiles, setLeftFiles] = useState<string[]>([]);
  useEffect(() => {
    document.title = "Sessions · Context Time Machine";
  }, []);

  const toggle = (id: string) =>
    setChosen(chosen.includes(id) ? chosen.filter((each) => each !== id) : [...chosen.slice(-1), id]);
  const [a, b] = chosen;
  const importButton = (
    <button type="button" className="primary" onClick={() => picker.current?.click()}>
      <Upload /> Import a file
    </button>
  );
  const [first] = upload.data ?? [];
  return (
    <>
      <TopBar home="Context Time Machine" />
      <main className="sessions">
        <DropZone onFiles={upload.mutate} />
        <input
          ref={picker}
          type="file"
          multiple
          hidden
          onChange={({ target }) => {
            if (target.files?.length) upload.mutate([...target.files]);
            target.value = "";
          }}
        />
        {list.data && list.data.stored > 0 && (
          <div className="line">
            <h1>Sessions</h1>
            <span className="muted" role="status">
              {list.data.total < list.data.stored && `${count(list.data.total)} of `}
              {count(list.data.stored)}, the latest added first
            </span>
            <span className="spacer" />
            <label className="search">
              <Search />
              <input
                type="search"
                aria-label="Search sessions"
                placeholder="Search by name, id or intent"
                value={filter.search}
                onChange={(event) => change({ search: event.target.value })}
              />
            </label>
            <select
              aria-label="Status"
              value={filter.status ?? ""}
              onChange={(event) => change({ status: event.target.value })}
            >
              <option value="">Any status</option>
              {STATUSES.map((status) => (
                <option key={status} value={status}>
                  {capitalised(status)}
                </option>
              ))}
            </select>
            <select
              aria-label="Outcome"
              value={filter.outcome ?? ""}
              onChange={(event) => change({ outcome: event.target.value })}
            >
              <option value="">Any outcome</option>
              {[...new Set([...VERDICTS, ...(filter.outcome ? [filter.outcome] : [])])].map((outcome) => (
                <option key={outcome} value={outcome}>
                  {capitalised(outcome)}
                </option>
              ))}
            </select>
            <button
              type="button"
              disabled={!b}
              title="Tick two sessions to see where they parted"
              onClick={() => a && go(sessionHref(a, "divergence", { with: b }))}
            >
              <GitCompareArrows /> Compare
            </button>
            {importButton}
          </div>
        )}
        {list.error && <Failure error={list.error} />}
        {upload.isPending && <Waiting>Importing…</Waiting>}
        {upload.error && <Failure error={upload.error} />}
        {upload.error && (upload.variables?.length ?? 0) > 1 && (
          <p className="muted">None of the files was imported.</p>
        )}
        {upload.data && first && (
          <Notice level="note">
            {upload.data.some((run) => run.is_new && !run.is_updated)
              ? "Imported "
              : upload.data.some((run) => run.is_updated)
                ? "Updated "
                : "Already imported: "}
            <a href={sessionHref(first.session_id)}>{first.name}</a>
            {upload.data.length > 1 && ` and ${plural(upload.data.length - 1, "other run")}`}.{" "}
            <Sentence text={first.notes.join(" ")} />
          </Notice>
        )}
        {leftFiles.length > 0 && (
          <Notice level="note">
            The session was deleted. Files that do not seem to be timemachine’s were left:{" "}
            {leftFiles.slice(0, MOST_FILES_NAMED).join(", ")}
            {leftFiles.length > MOST_FILES_NAMED && ` and ${count(leftFiles.length - MOST_FILES_NAMED)} more`}
          </Notice>
        )}
        {list.data?.stored === 0 && <Welcome>{importButton}</Welcome>}
        {list.data && list.data.stored > 0 && (
          <div className="card session-table">
            <div className="session-line heading" aria-hidden>
              <span />
              <span>Name</span>
              <span>Status</span>
              <span>Outcome</span>
              <span>Model</span>
              <span className="number">Steps</span>
              <span className="number">Tokens</span>
              <span>Started</span>
            </div>
            {list.data.total === 0 && (
              <p className="empty">No session matches. Try fewer words, or any status and outcome.</p>
            )}
            <PagedList
              count={list.data.total}
              rowHeight={54}
              initialOffset={scrolledTo}
              onScroll={(event) => {
                scrolledTo = event.currentTarget.scrollTop;
              }}
              isEven
              queryKey={["sessions", filter]}
              version={list.dataUpdatedAt}
              known={{ offset: 0, rows: list.data.sessions }}
              load={async (page) => (await server.sessions({ ...filter, ...page })).sessions}
            >
              {(session) =>
                session && (
                  <SessionLine
                    session={session}
                    isChosen={chosen.includes(session.session_id)}
                    onChoose={() => toggle(session.session_id)}
                    onDelete={() => setDoomed(session)}
                  />
                )
              }
            </PagedList>
          </div>
        )}
        {doomed && (
          <DeleteDialog
            session={doomed}
            onDeleted={setLeftFiles}
            onClose={() => {
              setChosen(chosen.filter((each) => each !== doomed.session_id));
              setDoomed(undefined);
              upload.reset();
            }}
          />
        )}
      </main>
    </>
  );
}

function Welcome({ children }: { children: React.ReactNode }) {
  return (
    <div className="welcome">
      <h1>No sessions yet</h1>
      <p className="muted">Runs appear here as soon as they start, and grow as you watch.</p>
      <div className="ways">
        <section className="card">
          <h2>Try the demo</h2>
          <p>Two runs of a refund agent, one of which forgets a rule. It needs no key.</p>
          <pre>timemachine demo</pre>
        </section>
        <section className="card">
          <h2>Record your agent</h2>
          <p>Any Python program that calls the OpenAI or Anthropic SDK, with no change to it.</p>
          <pre>timemachine record -- python agent.py</pre>
        </section>
        <section className="card">
          <h2>Drop a file here</h2>
          <p>A conversation, a Claude Code or Codex transcript, or a LangSmith, Langfuse or OTel trace.</p>
          {children}
        </section>
      </div>
      <p className="muted">Run those commands in the folder where you started the server.</p>
    </div>
  );
}

interface DeleteProps {
  session: SessionRow;
  onDeleted: (leftFiles: string[]) => void;
  onClose: () => void;
}

function DeleteDialog({ session, onDeleted, onClose }: DeleteProps) {
  const queries = useQueryClient();
  const removal = useMutation({
    mutationFn: () => server.delete(session.session_id),
    onSuccess({ left }) {
      queries.invalidateQueries();
      onDeleted(left);
      onClose();
    },
  });
  return (
    <Dialog title="Delete this session?" onClose={onClose}>
      <form action={() => removal.mutate()}>
        <p>
          <b>{session.name}</b> ({session.session_id}) will be removed from the disk for good
          {session.child_count > 0 && `, with its ${plural(session.child_count, "child record")}`}. Its forks
          stay.
        </p>
        {removal.error && <Failure error={removal.error} />}
        <DialogActions label="Delete" tone="danger" isBusy={removal.isPending} onClose={onClose} />
      </form>
    </Dialog>
  );
}
