import { plural } from "../format";
import type { ContextRow, OfflineReport, Source } from "./types";

export function offlineSource(report: OfflineReport): Source {
  function contextAt(step: number) {
    const context = report.contexts[report.overview.steps.indexOf(step)];
    if (!context) throw new Error(`This report has no step ${step}.`);
    let next = 0;
    const rows = context.ranges
      .flatMap(([table = 0, start, end]) => report.tables[table]?.slice(start, end) ?? [])
      .map((row): ContextRow => {
        const items = row.items.flatMap((place) => report.items[place] ?? []);
        if (row.kind !== "messages") return { ...row, items };
        next += items.length;
        return { ...row, items, position: next - items.length };
      });
    return { head: context.head, rows };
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
