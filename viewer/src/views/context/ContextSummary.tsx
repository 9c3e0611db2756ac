import { CircleDot, CircleHelp, FlaskConical, Minus, Pencil, Plus, Puzzle } from "lucide-react";
import type { ReactNode } from "react";
import type { ContextHead } from "../../api/types";
import { CompositionBar, PartList } from "../../components/Composition";
import { Notice } from "../../components/Notice";
import { count, percent, plural } from "../../format";

const PROVENANCE = {
  recorded: [CircleDot, "plain", "This is the request that was sent."],
  reconstructed: [Puzzle, "caution", "Put together from a transcript, or from history that the server held."],
  simulated: [FlaskConical, "caution", "An eviction strategy made this context. It was never sent."],
  unlogged: [CircleHelp, "caution", "The log lacks what the model was given at this step."],
} as const;

export function Provenance({ head }: { head: ContextHead }) {
  const [Icon, tone, meaning] = PROVENANCE[head.provenance];
  return (
    <span className={`badge ${tone}`} title={meaning}>
      <Icon /> {head.provenance}
    </span>
  );
}

export function ContextSummary({ head, onJump }: { head: ContextHead; onJump: (row: number) => void }) {
  const { since, landmarks, tokens, limit } = head;
  const scale = Math.max(tokens, limit);
  const chip = (row: number | null, tone: string, content: ReactNode) => (
    <button type="button" className={`chip ${tone}`} disabled={row === null} onClick={() => onJump(row ?? 0)}>
      {content}
    </button>
  );
  return (
    <>
      <div className="line budget">
        <span title={`Tokens per message are ${head.token_method}.`}>
          <b>{plural(tokens, "token")}</b>{" "}
          <span className="muted">
            {head.token_source}
            {head.cached_tokens > 0 && `, ${count(head.cached_tokens)} cached`} ·{" "}
            {plural(head.message_count, "message")}
          </span>
        </span>
        <span className="meter">
          <CompositionBar parts={head.parts} scale={scale} />
          <span className="red-line" style={{ left: `${(100 * limit) / scale}%` }} />
        </span>
        {landmarks.limit !== null && chip(Math.max(0, landmarks.limit - 1), "bad", "Go to the limit")}
        <span className="muted">
          {percent(tokens / limit)} of {head.limit_source === "assumed" ? "an assumed" : "the"} limit of{" "}
          {count(limit)}
        </span>
      </div>
      <PartList parts={head.parts} className="legend" />
      {since && (
        <div className="line since">
          <span className="muted">Since step {since.step}</span>
          {since.came.length > 0 &&
            chip(
              landmarks.came,
              "good",
              <>
                <Plus /> {count(since.came.length)} came · {plural(since.came_tokens, "token")}
              </>,
            )}
          {since.changed.length > 0 &&
            chip(
              landmarks.changed,
              "caution",
              <>
                <Pencil /> {count(since.changed.length)} changed
              </>,
            )}
          {since.left > 0 &&
            chip(
              landmarks.left,
              "bad shrinks",
              <>
                <Minus /> {count(since.left)} {since.is_compaction ? "left in a compaction" : "left"} ·{" "}
                {plural(since.left_tokens, "token")}
                <q className="clipped">{since.first_left}</q>
              </>,
            )}
          {since.settings.length > 0 && (
            <span className="clipped muted" title={since.settings.join(", ")}>
              Other settings: {since.settings.join(", ")}
            </span>
          )}
          {!(since.came.length || since.changed.length || since.left || since.settings.length) &&
            "Nothing changed"}
        </div>
      )}
      {head.warnings.length > 0 && (
        <Notice level="warning">
          {head.warnings.slice(0, 2).join(" ")}
          {head.warnings.length > 2 && (
            <details>
              <summary>{plural(head.warnings.length - 2, "more warning")}</summary>
              {head.warnings.slice(2).join(" ")}
            </details>
          )}
        </Notice>
      )}
    </>
  );
}
