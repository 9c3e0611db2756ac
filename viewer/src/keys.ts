import { useEffect, useEffectEvent } from "react";
import { clamp } from "./steps";

const MOVES: Record<string, number> = { ArrowLeft: -1, ArrowRight: 1 };
// A pane that scrolls keeps these for itself while it has the focus.
const LIST_MOVES: Record<string, number> = {
  ArrowUp: -1,
  ArrowDown: 1,
  PageUp: -10,
  PageDown: 10,
  Home: -Infinity,
  End: Infinity,
};

/** Keys that move through a list from anywhere on the page. `jump` gives the place for any other key. */
export function useTravelKeys(
  place: number,
  length: number,
  travel: (place: number) => void,
  jump?: (key: string) => number | undefined,
) {
  const onKey = useEffectEvent((event: KeyboardEvent) => {
    const target = event.target instanceof Element ? event.target : document.body;
    const isTyping = target.closest("input:not([type=checkbox]), textarea, select, dialog");
    if (event.altKey || event.ctrlKey || event.metaKey || isTyping || !length) return;
    const move = MOVES[event.key] ?? (target.closest(".reading") ? undefined : LIST_MOVES[event.key]);
    const next = move === undefined ? jump?.(event.key) : place + move * (event.shiftKey ? 10 : 1);
    if (next === undefined) return;
    event.preventDefault();
    travel(clamp(next, 0, length - 1));
  });
  useEffect(() => {
    window.addEventListener("keydown", onKey);
    return () => window.removeEventListener("keydown", onKey);
  }, []);
}
