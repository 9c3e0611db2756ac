import { useMutation } from "@tanstack/react-query";
import {
  ArrowRight,
  CircleAlert,
  CornerDownLeft,
  Minus,
  Pencil,
  Play,
  SquareTerminal,
  Wrench,
} from "lucide-react";
import { Fragment, type ReactNode } from "react";
import type { ContextHead, ContextRow, Item } from "../../api/types";
import { Role } from "../../components/Badges";
import { MarkedText } from "../../components/MarkedText";
import { Failure } from "../../components/Notice";
import { classes, count, plural } from "../../format";
import { type Route, tabHref } from "../../route";
import { holds } from "../../steps";
import { PieceText, type Span } from "./PieceText";
import { SystemCalls } from "./SystemCalls";

export interface Passage extends Span {
  position: number;
  tool?: string;
}

interface Props {
  row: ContextRow;
  head: ContextHead;
  route: Route;
  passage?: Passage;
  loadWhole: () => Promise<ContextRow | undefined>;
}

export function Row({ row: given, head, route, passage, loadWhole }: Props) {
  const whole = useMutation({ mutationFn: loadWhole });
  const row = whole.data ?? given;
  const pieces = (item: Item, span?: Span, only = item.pieces) =>
    only.map((piece, at) => <PieceText key={at} piece={piece} span={span} onWantWhole={whole.mutate} />);

  function message(at: number, only?: Item["pieces"], hasHeader = true) {
    const item = row.items[at];
    const position = row.kind === "messages" ? (row.position ?? 0) + at : undefined;
    const isSought = position !== undefined && position === passage?.position;
    const isNew = position !== undefined && holds(head.since?.came ?? [], position);
    return (
      item && (
        <article
          className={classes("message", isNew && "came", isSought && "sought")}
          data-position={hasHeader ? position : undefined}
        >
          {hasHeader && (
            <div className="message-head">
              {position !== undefined && <span className="position">{position}</span>}
              <Role role={item.role} />
              {item.name && <span className="clipped muted">{item.name}</span>}
              {isNew && <span className="tag good">+ new</span>}
              {item.pieces.some((piece) => piece.is_error) && <span className="tag bad">error</span>}
              <span className="spacer" />
              {item.tokens !== null && <span className="muted">{plural(item.tokens, "token")}</span>}
            </div>
          )}
          {pieces(item, isSought ? passage : undefined, only)}
        </article>
      )
    );
  }

  const frame = (content: ReactNode) => (
    <div className={classes("row", row.kind, row.is_error && "failed")}>
      {content}
      {whole.error && <Failure error={whole.error} />}
    </div>
  );
  const title = (icon: ReactNode, name: string, more?: ReactNode) => (
    <div className="row-title">
      {icon} <b>{name}</b> <span className="muted">{row.label}</span>
      <span className="spacer" />
      {more}
    </div>
  );

  switch (row.kind) {
    case "messages":
      return frame(row.items.length > 1 ? <Exchange items={row.items} message={message} /> : message(0));
    case "reply":
      return frame(
        <>
          {row.is_error ? title(<CircleAlert />, "The call failed") : title(<CornerDownLeft />, "Reply")}
          {row.items.map((item, at) => (
            <Fragment key={at}>{pieces(item)}</Fragment>
          ))}
        </>,
      );
    case "tool_run":
      return frame(
        <>
          {row.is_error ? title(<CircleAlert />, "The tool failed") : title(<Play />, "Tool run")}
          <div className="exchange">
            {message(0, undefined, false)}
            <ArrowRight />
            {message(1, undefined, false)}
          </div>
        </>,
      );
    case "system_calls":
      return frame(
        <>
          {title(<SquareTerminal />, "System calls")}
          <SystemCalls items={row.items} subject={pieces} />
        </>,
      );
    case "tools":
      return frame(
        <details open={passage?.tool !== undefined || undefined}>
          <summary>
            <Wrench /> <b>{row.label}</b>
            <span className="clipped muted">{row.items.map((item) => item.name).join(", ")}</span>
          </summary>
          {row.items.map((item, at) => (
            <article key={at} className="message">
              <div className="message-head">
                <b>{item.name}</b> <span className="spacer" />
                <span className="muted">{plural(item.tokens ?? 0, "token")}</span>
              </div>
              {pieces(item, item.name === passage?.tool ? passage : undefined)}
            </article>
          ))}
        </details>,
      );
    case "changed":
      return frame(
        <>
          {title(<Pencil />, `The message above changed after step ${head.since?.step}`)}
          <MarkedText words={row.words} />
        </>,
      );
    case "limit":
      return frame(
        <b>
          Limit of {count(head.limit)} tokens:{" "}
          {head.provenance === "simulated" ? "the evicted messages are above" : "what follows does not fit"}
        </b>,
      );
    default: {
      const step = head.since?.step;
      const link = row.kind === "left" && (
        <a href={tabHref(route, "timeline", { step, message: row.position })}>Read in step {step}</a>
      );
      return frame(
        <>
          {title(<Minus />, row.kind === "left" ? "Left the context" : "Evicted in this simulation", link)}
          <Lost items={row.items} />
        </>,
      );
    }
  }
}

interface ExchangeProps {
  items: Item[];
  message: (at: number, only?: Item["pieces"], hasHeader?: boolean) => ReactNode;
}

/** Each result stays in its order, and has its own call beside it. */
function Exchange({ items: [asking, ...results], message }: ExchangeProps) {
  const unplaced = [...(asking?.pieces ?? [])];
  const calls = results.map((result) => {
    const at = unplaced.findIndex(
      (piece) => piece.call_id && result.pieces.some((each) => each.call_id === piece.call_id),
    );
    return at < 0 ? [] : unplaced.splice(at, 1);
  });
  calls[0] = [...unplaced, ...(calls[0] ?? [])];
  return (
    <div className="exchange">
      {calls.map((own, at) => (
        <Fragment key={at}>
          {message(0, own, at === 0)}
          <ArrowRight />
          {message(at + 1)}
        </Fragment>
      ))}
    </div>
  );
}

const FIRST_LOST = 4;

function Lost({ items }: { items: Item[] }) {
  const lines = items.map((item, at) => (
    <div key={at} className="lost">
      <Role role={item.role} />
      <s className="clipped">
        {item.pieces.map((piece) => [piece.name, piece.text].join(" ").trim()).join(" ")}
      </s>
    </div>
  ));
  return (
    <>
      {lines.slice(0, FIRST_LOST)}
      {lines.length > FIRST_LOST && (
        <details>
          <summary>The next {lines.length - FIRST_LOST}</summary>
          {lines.slice(FIRST_LOST)}
        </details>
      )}
    </>
  );
}
