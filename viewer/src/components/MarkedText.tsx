import type { Marked } from "../api/types";

/** A changed text. `without` leaves out the other side's words. */
export function MarkedText({ words, without }: { words: Marked[]; without?: "added" | "removed" }) {
  return (
    <div className="text">
      {words.map(({ change, text }, at) => {
        if (change === without) return null;
        if (change === "removed") return <del key={at}>{text}</del>;
        if (change === "added") return <ins key={at}>{text}</ins>;
        return change === "same" ? (
          text
        ) : (
          <span key={at} className="skipped">
            … {text} …
          </span>
        );
      })}
    </div>
  );
}
