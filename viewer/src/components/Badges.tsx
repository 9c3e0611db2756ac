import {
  CircleCheck,
  CircleDashed,
  CircleDot,
  CircleHelp,
  CircleStop,
  CircleX,
  type LucideIcon,
} from "lucide-react";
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

export function Role({ role }: { role: string }) {
  return <span className={`role role-${role.split(/[ _]/)[0]}`}>{spaced(role)}</span>;
}
