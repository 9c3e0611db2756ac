import { UnfoldVertical } from "lucide-react";
import { useLatest } from "../../api/queries";
import { server } from "../../api/server";
import type { AlignedStep, SideRow } from "../../api/types";
import { Role } from "../../components/Badges";
import { MarkedText } from "../../components/MarkedText";
import { Failure } from "../../components/Notice";
import { PAGE, PagedList } from "../../components/VirtualList";
import { classes, spaced } from "../../format";
import { change, sessionHref } from "../../route";

interface Props {
  pair: AlignedStep;
  ids: [string, string];
  names: [string, string];
  isUnfolded: boolean;
}

export function SideBySide({ pair, ids, names, isUnfolded }: Props) {
  const wanted = { ids, step: pair.similarity === null ? null : pair.step_a, unfolded: isUnfolded };
  const pageOf = ({ ids: [a, b], step, unfolded }: typeof wanted, page = { offset: 0, count: PAGE }) =>
    step === null ? Promise.resolve(null) : server.sideBySide(a, b, step, { ...page, unfolded });
  const { data, error } = useLatest("sides", wanted, pageOf);
  const heading = (side: 0 | 1, step: number | null) => (
    <div className="line">
      <span className="side">{"AB"[side]}</span>
      <b className="clipped">{names[side]}</b>
      {step === null ? (
        <span className="muted">has no such step</span>
      ) : (
        <a href={sessionHref(ids[side], "timeline", { step })}>step {step}</a>
      )}
      <span className="spacer" />
      {side === 1 && (
        <label className="choice">
          <input type="checkbox" checked={isUnfolded} onChange={() => change({ unfolded: !isUnfolded })} />
          Show all messages
        </label>
      )}
    </div>
  );
  const first = data?.answer?.rows.findIndex((row) => row.cause) ?? -1;
  return (
    <section className="sides" aria-label="Both contexts">
      <div className="side-row side-heads">
        {heading(0, pair.step_a)}
        {heading(1, pair.step_b)}
      </div>
      {error && <Failure error={error} />}
      {data?.answer === null && (
        <p className="empty">Only one run has this step, so there is nothing to lay beside it.</p>
      )}
      {data?.answer && (
        <PagedList
          className="reading rows"
          role="region"
          aria-label="Messages side by side"
          tabIndex={0}
          count={data.answer.total}
          rowHeight={70}
          identity={JSON.stringify(data.question)}
          target={{ row: Math.max(0, first - 1), align: "start" }}
          queryKey={["side rows", data.question]}
          known={{ offset: 0, rows: data.answer.rows }}
          load={async (page) => (await pageOf(data.question, page))?.rows ?? []}
        >
          {(row) => row && <Sides row={row} />}
        </PagedList>
      )}
    </section>
  );
}

function Sides({ row }: { row: SideRow }) {
  if (row.change === "folded") {
    return (
      <button type="button" className="link fold" onClick={() => change({ unfolded: true })}>
        <UnfoldVertical /> {row.label}
      </button>
    );
  }
  const side = (own: "only_a" | "only_b", position: number | null | undefined) => {
    if (row.change.startsWith("only") && row.change !== own) {
      return <div className="lacking">Not in {own === "only_a" ? "A" : "B"}</div>;
    }
    const tone = row.change === "same" || row.change === "reworded" ? "" : "caution";
    const tag = { only_a: "only in A", only_b: "only in B" }[row.change as string] ?? row.change;
    return (
      <article className={classes("message", row.change, tone)}>
        <div className="message-head">
          {typeof position === "number" && <span className="position">{position}</span>}
          <Role role={row.label} />
          {row.change !== "same" && <span className={`tag ${tone}`}>{tag}</span>}
          <span className="spacer" />
          {row.cause && <b className="cause">cause: {spaced(row.cause)}</b>}
        </div>
        <MarkedText words={row.words} without={own === "only_a" ? "added" : "removed"} />
      </article>
    );
  };
  return (
    <div className="side-row">
      {side("only_a", row.position_a)}
      {side("only_b", row.position_b)}
    </div>
  );
}
