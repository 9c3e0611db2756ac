import { type QueryKey, useQueries } from "@tanstack/react-query";
import { useVirtualizer } from "@tanstack/react-virtual";
import { type HTMLAttributes, type ReactNode, useCallback, useLayoutEffect, useRef, useState } from "react";
import type { Page } from "../api/types";
import { classes } from "../format";
import { Failure } from "./Notice";

export const PAGE = 25;

/** A row to bring into view. It is obeyed again whenever `token` changes. */
export interface Target {
  row: number;
  /** With "near", a row next to those in view moves in at the edge, and any other goes to the middle. */
  align: "start" | "center" | "end" | "near";
  token?: unknown;
}

interface ListProps extends Omit<HTMLAttributes<HTMLDivElement>, "children"> {
  count: number;
  /** In pixels. Rows are measured unless `isEven`. */
  rowHeight: number;
  isEven?: boolean;
  /** It changes when the rows are other rows, whose sizes and state must not carry over. */
  identity?: string;
  target?: Target;
  initialOffset?: number;
}

function useRows({
  count,
  rowHeight,
  isEven,
  identity,
  target,
  initialOffset,
  className,
  ...attributes
}: ListProps) {
  const scroller = useRef<HTMLDivElement>(null);
  const virtualizer = useVirtualizer({
    count,
    getScrollElement: () => scroller.current,
    estimateSize: () => rowHeight,
    getItemKey: useCallback((row: number) => `${identity}:${row}`, [identity]),
    initialOffset,
    overscan: 8,
    scrollPaddingStart: isEven ? rowHeight : 0,
    scrollPaddingEnd: isEven ? rowHeight : 0,
    useFlushSync: false,
  });
  const { row, align, token } = target ?? {};
  // biome-ignore lint/correctness/useExhaustiveDependencies: a new token or identity asks for the same row again.
  useLayoutEffect(() => {
    if (row === undefined) return;
    const { startIndex = Infinity, endIndex = 0 } = virtualizer.range ?? {};
    const isNear = startIndex - 2 <= row && row <= endIndex + 2;
    virtualizer.scrollToIndex(row, { align: align === "near" ? (isNear ? "auto" : "center") : align });
  }, [virtualizer, row, align, token, identity]);
  const items = virtualizer.getVirtualItems();
  const draw = (render: (row: number) => ReactNode) => (
    <div ref={scroller} className={classes("scroller", className)} {...attributes}>
      <div style={{ height: virtualizer.getTotalSize(), paddingTop: items[0]?.start }} role="none">
        {items.map(({ key, index }) => (
          <div
            key={key}
            role="none"
            data-index={index}
            ref={isEven ? undefined : virtualizer.measureElement}
            style={{ height: isEven ? rowHeight : undefined }}
          >
            {render(index) ?? <div className="skeleton" style={{ height: rowHeight }} />}
          </div>
        ))}
      </div>
    </div>
  );
  return { rows: items.map((item) => item.index), draw };
}

/** Only the rows in view are drawn. */
export function VirtualList({ children, ...list }: ListProps & { children: (row: number) => ReactNode }) {
  return useRows(list).draw(children);
}

interface PagedProps<T> extends ListProps {
  queryKey: QueryKey;
  /** With a new version the old rows stay until the new ones come. */
  version?: unknown;
  load: (page: Page) => Promise<T[]>;
  /** Where a row is in what `load` gives, if only some of that is listed. */
  placeOf?: (row: number) => number;
  /** Rows that have come already. */
  known?: { offset: number; rows: T[] };
  children: (item: T | undefined, row: number) => ReactNode;
}

/** Only the rows in view are drawn, or fetched. */
export function PagedList<T>({ queryKey, version, load, placeOf, known, children, ...list }: PagedProps<T>) {
  const { rows, draw } = useRows(list);
  const place = placeOf ?? ((row: number) => row);
  const pageOf = (row: number) => Math.floor(place(row) / PAGE);
  const knownAt = (row: number) => known?.rows[place(row) - known.offset];
  const wanted = [...new Set(rows.filter((row) => !knownAt(row)).map(pageOf))];

  // While a scroll bar is dragged, the pages that it only passes are never asked for.
  const [pages, setPages] = useState(wanted);
  const results = useQueries({
    queries: pages.map((page) => ({
      queryKey: [...queryKey, version, page],
      queryFn: () => load({ offset: page * PAGE, count: PAGE }),
      gcTime: 20_000,
    })),
  });
  if (String(pages) !== String(wanted) && !results.some((each) => each.isFetching)) setPages(wanted);

  const shown = useRef({ key: "", pages: new Map<number, T[]>() });
  const key = JSON.stringify(queryKey);
  if (shown.current.key !== key || shown.current.pages.size > 200) shown.current = { key, pages: new Map() };
  for (const [at, { data }] of results.entries()) if (data) shown.current.pages.set(pages[at] ?? 0, data);

  const error = results.find((each) => each.error)?.error;
  return (
    <>
      {error && <Failure error={error} />}
      {draw((row) =>
        children(knownAt(row) ?? shown.current.pages.get(pageOf(row))?.[place(row) % PAGE], row),
      )}
    </>
  );
}
