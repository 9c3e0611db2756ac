import { CornerDownRight, Trash2 } from "lucide-react";
import type { SessionRow } from "../../api/types";
import { Outcome, Status } from "../../components/Badges";
import { count, spaced, when } from "../../format";
import { sessionHref } from "../../route";

const DEEPEST_INDENT = 6;

interface Props {
  session: SessionRow;
  isChosen: boolean;
  onChoose: () => void;
  onDelete: () => void;
}

export function SessionLine({ session, isChosen, onChoose, onDelete }: Props) {
  const { session_id: id, depth, parent, source_format: format } = session;
  const name = session.name || id;
  const origin = parent
    ? `fork at step ${session.fork_step}`
    : session.spawned_by
      ? "child process"
      : format !== "record" && `from ${spaced(format)}`;
  const missed = session.missed_calls.length > 0 && `missed model calls: ${session.missed_calls.join(", ")}`;
  const gaps = session.gaps > 0 && "has gaps";
  const details = [id, origin, missed, gaps, session.problem ?? (parent ? null : session.intent)]
    .filter(Boolean)
    .join(" · ");
  return (
    <div className="session-line" data-depth={depth}>
      <input type="checkbox" aria-label={`Compare ${name}`} checked={isChosen} onChange={onChoose} />
      <div
        className="session-name"
        style={{ paddingLeft: 22 * Math.min(DEEPEST_INDENT, Math.max(0, depth - 1)) }}
      >
        {depth > 0 && <CornerDownRight />}
        <div>
          <a className="clipped" href={sessionHref(id, "timeline", { step: session.fork_step })}>
            {name}
          </a>
          <small className="clipped muted" title={details}>
            {details}
          </small>
        </div>
      </div>
      <span>
        <Status status={session.status} />
      </span>
      <span>{session.outcome && <Outcome outcome={session.outcome} />}</span>
      <span className="clipped muted">{session.model_id}</span>
      <span className="number">
        {count(session.turn_count)}
        <span className="unseen"> steps</span>
      </span>
      <span className="number muted">
        {session.tokens ? count(session.tokens) : "–"}
        <span className="unseen"> tokens</span>
      </span>
      <time className="clipped muted" dateTime={session.created_at}>
        {when(session.created_at)}
      </time>
      <button
        type="button"
        className="quiet icon"
        aria-label={`Delete ${name}`}
        title="Delete"
        onClick={onDelete}
      >
        <Trash2 />
      </button>
    </div>
  );
}
