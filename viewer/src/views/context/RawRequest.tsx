import { Check, Copy } from "lucide-react";
import { useMemo, useState } from "react";
import { useLatest } from "../../api/queries";
import { server } from "../../api/server";
import { Failure, Waiting } from "../../components/Notice";
import { VirtualList } from "../../components/VirtualList";

// An image is one very long line, which is drawn in pieces.
const PIECE = /.{1,4000}/gsu;

export function RawRequest(wanted: { id: string; step: number; version: string }) {
  const { data, error } = useLatest("raw", wanted, ({ id, step }) => server.raw(id, step));
  const [side, setSide] = useState<"request" | "response">("request");
  const [copied, setCopied] = useState<string>();
  const text = data?.answer[side];
  const lines = useMemo(() => text?.split("\n").flatMap((line) => line.match(PIECE) ?? []) ?? [], [text]);
  if (error) return <Failure error={error} />;
  if (!data || text === undefined) return <Waiting>Reading the request…</Waiting>;
  return (
    <>
      <div className="line raw-bar">
        <button
          type="button"
          className="quiet"
          aria-pressed={side === "request"}
          onClick={() => setSide("request")}
        >
          Request
        </button>
        <button
          type="button"
          className="quiet"
          aria-pressed={side === "response"}
          onClick={() => setSide("response")}
        >
          Response
        </button>
        <span className="clipped muted">{data.answer.note}</span>
        <span className="spacer" />
        {navigator.clipboard && (
          <button
            type="button"
            className="quiet"
            onClick={() => navigator.clipboard.writeText(text).then(() => setCopied(text))}
          >
            {copied === text ? <Check /> : <Copy />} {copied === text ? "Copied" : "Copy"}
          </button>
        )}
      </div>
      <VirtualList
        className="reading raw"
        role="region"
        aria-label={`Raw ${side}`}
        tabIndex={0}
        count={lines.length}
        rowHeight={19}
        identity={`${data.question.step} ${side}`}
      >
        {(row) => <div className="text mono">{lines[row]}</div>}
      </VirtualList>
    </>
  );
}
