import { ChevronDown, ChevronUp } from "lucide-react";
import { useEffect, useLayoutEffect, useRef, useState } from "react";
import type { Piece } from "../../api/types";
import { classes, plural } from "../../format";

/** In code points of the message's content, as Python counts. */
export interface Span {
  start: number;
  end: number;
}

// More than a folded text can show. Laying out the rest would only cost time.
const FOLDED_CHARACTERS = 2000;

function indexOfCodePoint(text: string, points: number): number {
  let index = 0;
  for (let seen = 0; seen < points && index < text.length; seen++) {
    index += (text.codePointAt(index) ?? 0) > 0xffff ? 2 : 1;
  }
  return index;
}

/** A file inside JSON reads as lines again, with no character changed. */
function brokenAtEscapes(text: string) {
  return text.split(/(\\[\\n])/).map((piece, at) =>
    at % 2 && piece === "\\n" ? (
      <span key={at} className="escape">
        {piece}
      </span>
    ) : (
      piece
    ),
  );
}

export function PieceText({
  piece,
  span,
  onWantWhole,
}: {
  piece: Piece;
  span?: Span;
  onWantWhole: () => void;
}) {
  const { kind, text, start, length } = piece;
  const sought = span && span.start < start + length && span.end > start ? span : undefined;
  const [choice, setChoice] = useState<boolean>();
  const isOpen = choice ?? sought !== undefined;
  const [overflows, setOverflows] = useState(false);
  const box = useRef<HTMLDivElement>(null);
  const mark = useRef<HTMLElement>(null);

  useLayoutEffect(() => {
    const element = box.current;
    if (!element) return;
    const measure = () => setOverflows(element.scrollHeight > 8 * 20);
    const observer = new ResizeObserver(measure);
    observer.observe(element);
    measure();
    return () => observer.disconnect();
  }, []);

  const isSought = sought !== undefined;
  useEffect(() => {
    // Once the list has settled on the row, which may be many screens tall.
    const timer = isSought
      ? setTimeout(() => mark.current?.scrollIntoView({ block: "center" }), 150)
      : undefined;
    return () => clearTimeout(timer);
  }, [isSought]);

  function toggle() {
    if (!isOpen && text.length < length) onWantWhole();
    setChoice(!isOpen);
  }
  const [from, to] = [sought?.start, sought?.end].map((at) => indexOfCodePoint(text, (at ?? 0) - start));
  const shown = kind === "tool_call" || /^[[{]/.test(text) ? brokenAtEscapes : String;
  const isLong = overflows || length > FOLDED_CHARACTERS;
  return (
    <div className={`piece ${kind}`}>
      <div ref={box} className={classes("text", !isOpen && "folded", !isOpen && isLong && "fading")}>
        {kind === "thinking" && <span className="tag">thinking</span>}
        {kind === "tool_call" && <b>{piece.name}(</b>}
        {sought && isOpen ? (
          <>
            {shown(text.slice(0, from))}
            <mark ref={mark}>{text.slice(from, to)}</mark>
            {shown(text.slice(to))}
          </>
        ) : (
          shown(text.slice(0, isOpen ? undefined : FOLDED_CHARACTERS))
        )}
        {kind === "tool_call" && <b>)</b>}
        {!length && kind !== "tool_call" && <span className="muted">(empty)</span>}
      </div>
      {isLong && (
        <button type="button" className="link" aria-expanded={isOpen} onClick={toggle}>
          {isOpen ? <ChevronUp /> : <ChevronDown />}{" "}
          {isOpen ? "Fold" : `Show all ${plural(length, "character")}`}
        </button>
      )}
    </div>
  );
}
