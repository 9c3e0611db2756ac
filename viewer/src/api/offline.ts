import { plural } from "../format";
import type { ContextRow, OfflineReport, Source } from "./types";

type SharedContext = OfflineReport["contexts"][number];
type SharedMessage = SharedContext["splices"][number]["added"][number];

// A call with many more could overflow the stack.
const MOST_ARGUMENTS = 10_000;

export function offlineSource(report: OfflineReport): Source {
  const contexts = new Map(report.contexts.map((context) => [context.head.step, context]));
  const itemsAt = (places: number[]) => places.flatMap((place) => report.items[place] ?? []);

  /** A step holds only its changes, so those of its agent's steps are made in turn. */
  function messagesOf(last: SharedContext) {
    const chain = [last];
    for (const { head } of chain) {
      const earlier = head.since && contexts.get(head.since.step);
      if (earlier) chain.push(earlier);
    }
    const messages: SharedMessage[] = [];
    for (const { start, removed, added } of chain.reverse().flatMap((context) => context.splices)) {
      messages.splice(start, removed);
      for (let done = 0; done < added.length; done += MOST_ARGUMENTS) {
        messages.splice(start + done, 0, ...added.slice(done, done + MOST_ARGUMENTS));
      }
    }
    return messages;
  }

  function rowsOf(context: SharedContext) {
    const rows: ContextRow[] = [];
    const inserts = context.inserts.toReversed();
    // The row that a result joins. One that an insert parts from its call stands alone.
    let open: ContextRow | undefined;
    function insertBefore(position: number) {
      while (inserts.at(-1)?.[0] === position) {
        const row = report.rows[inserts.pop()?.[1] ?? -1];
        if (row) rows.push({ ...row, items: itemsAt(row.items) });
        open = undefined;
      }
    }
    const messages = messagesOf(context);
    for (const [position, { item, opens_row: opensRow }] of messages.entries()) {
      insertBefore(position);
      const items = itemsAt([item]);
      if (open && !opensRow) {
        open.items.push(...items);
        continue;
      }
      rows.push({ kind: "messages", position, label: "", items, words: [], is_error: false });
      open = opensRow ? rows.at(-1) : undefined;
    }
    insertBefore(messages.length);
    return rows;
  }

  let shown: { head: SharedContext["head"]; rows: ContextRow[] } | undefined;

  function contextAt(step: number) {
    const context = contexts.get(step);
    if (!context) throw new Error(`This report has no step ${step}.`);
    if (shown?.head !== context.head) shown = { head: context.head, rows: rowsOf(context) };
    return shown;
  }

  const filesAt = (step: number) => report.files.find((each) => each.step === step);

  return {
    overview: async () => report.overview,
    steps: async (_, { offset, count }) => report.steps.slice(offset, offset + count),
    rows: async (_, step, { offset, count }) => contextAt(step).rows.slice(offset, offset + count),

    async context(_, step, message) {
      const { head, rows } = contextAt(step);
      const holder = rows.findLastIndex(
        (row) => message !== undefined && row.kind === "messages" && (row.position ?? 0) <= message,
      );
      const focus = message === undefined ? head.landmarks.reply : Math.max(0, holder);
      return { head, rows, offset: 0, focus };
    },

    async files(_, step, { offset, count }) {
      const panel = filesAt(step)?.panel ?? { rows: [], total: 0, notes: [] };
      return { ...panel, rows: panel.rows.slice(offset, offset + count) };
    },

    async diff(_, step, place, { offset, count }) {
      const { lines = [], total = 0 } = filesAt(step)?.diffs[place] ?? {};
      const rest =
        total > lines.length ? [`This report leaves out ${plural(total - lines.length, "more line")}.`] : [];
      return { lines: [...lines, ...rest].slice(offset, offset + count), total: lines.length + rest.length };
    },

    async fact(_, text) {
      const fact = report.facts.find((each) => each.fact_text === text);
      if (!fact) throw new Error("This report does not hold that fact.");
      return fact;
    },
  };
}
