import type { Parts } from "../api/types";
import { count } from "../format";

/** In the order of the server's `Parts`, which is also the order in which they are stacked. */
export const PART_NAMES = [
  "System",
  "Tool definitions",
  "History",
  "Tool results",
  "Current turn",
  "Unlogged or overhead",
];

export const sum = (parts: readonly number[]) => parts.reduce((total, each) => total + each, 0);

export function describeParts(parts: Parts): string {
  return parts.flatMap((tokens, at) => (tokens ? `${PART_NAMES[at]} ${count(tokens)}` : [])).join(", ");
}

/** `scale` is the number of tokens that would fill it. */
export function CompositionBar({ parts, scale }: { parts: Parts; scale: number }) {
  const description = describeParts(parts) || "Empty";
  return (
    <span className="composition" role="img" aria-label={description} title={description}>
      {parts.map(
        (tokens, at) =>
          tokens > 0 && (
            <span key={at} className={`part-${at}`} style={{ width: `${(100 * tokens) / scale}%` }} />
          ),
      )}
    </span>
  );
}

export function PartList({ parts, className }: { parts: readonly number[]; className: string }) {
  return (
    <ul className={className}>
      {parts.map(
        (tokens, at) =>
          tokens > 0 && (
            <li key={at}>
              <span className={`swatch part-${at}`} /> {PART_NAMES[at]} <b>{count(tokens)}</b>
            </li>
          ),
      )}
    </ul>
  );
}
