import { type ReactNode, useState } from "react";
import type { Item } from "../../api/types";
import { classes, count } from "../../format";

const FIRST_SHOWN = 8;

/** An item's role is the operation, and its name is how the call ended. */
export function SystemCalls({ items, subject }: { items: Item[]; subject: (item: Item) => ReactNode }) {
  const [isWhole, setWhole] = useState(false);
  return (
    <>
      {items.slice(0, isWhole ? undefined : FIRST_SHOWN).map((item, at) => (
        <div key={at} className={classes("system-call", item.pieces[0]?.is_error && "bad")}>
          <b>{item.role}</b>
          <div>{item.pieces[0]?.length ? subject(item) : null}</div>
          <span className="muted">{item.name}</span>
        </div>
      ))}
      {items.length > FIRST_SHOWN && (
        <button type="button" className="link" aria-expanded={isWhole} onClick={() => setWhole(!isWhole)}>
          {isWhole ? "Fold" : `Show all ${count(items.length)}`}
        </button>
      )}
    </>
  );
}
