import {
  CircleCheck,
  CircleDashed,
  CircleDot,
  CircleHelp,
  CircleStop,
  CircleX,
  Gauge,
  type LucideIcon,
  ThumbsDown,
  ThumbsUp,
} from "lucide-react";
import type { SessionRow } from "../api/types";
import { spaced } from "../format";

const STATUSES: Record<string, [LucideIcon, string]> = {
  completed: [CircleCheck, "good"],
  done: [CircleCheck, "good"],
  recording: [CircleDot, "live"],
  running: [CircleDot, "live"],
  failed: [CircleX, "bad"],
  incomplete: [CircleDashed, "caution"],
  stopped: [CircleStop, "caution"],
};

export function Status({ status }: { status: string }) {
  const [Icon, tone] = STATUSES[status] ?? [CircleHelp, "bad"];
  return (
    <span className={`badge ${tone}`}>
      <Icon /> {status}
    </span>
  );
}

type RunOutcome = NonNullable<SessionRow["outcome"]>;

export function describeOutcome({ passed, score, label }: RunOutcome) {
  const verdict = typeof passed === "boolean" && (passed ? "passed" : "failed");
  const scored = typeof score === "number" && `score ${Number(score.toPrecision(10))}`;
  return [verdict, scored, label].filter(Boolean).join(" · ");
}

/** How well the run did its task. Its icons are not those of a status, which has "failed" too. */
export function Outcome({ outcome }: { outcome: RunOutcome }) {
  const [Icon, tone] =
    typeof outcome.passed !== "boolean"
      ? [Gauge, "plain"]
      : outcome.passed
        ? [ThumbsUp, "good"]
        : [ThumbsDown, "bad"];
  const text = describeOutcome(outcome);
  return (
    <span className={`badge outcome ${tone}`} title={`Outcome: ${text}`}>
      <Icon /> <span className="unseen">Outcome: </span>
      <span className="clipped">{text}</span>
    </span>
  );
}

export function Role({ role }: { role: string }) {
  return <span className={`role role-${role.split(/[ _]/)[0]}`}>{spaced(role)}</span>;
}
