import { Fragment } from "react";
import { useRunningForks } from "../api/queries";
import { report } from "../api/source";
import type { Overview } from "../api/types";
import { describeOutcome } from "../components/Badges";
import { Dialog } from "../components/Dialog";
import { Notice, Sentence } from "../components/Notice";
import { count, spaced, when } from "../format";
import { sessionHref, useRoute } from "../route";

const EDITS_SHOWN = 2;

/** What must not be missed. The rest is in the dialog. */
export function Banners({ overview, onMore }: { overview: Overview; onMore: () => void }) {
  const { session_id: id, parent, fork_step: step } = overview.session;
  const { edits } = overview;
  const watched = useRoute().params.get("job");
  const running = useRunningForks().filter(
    (fork) => [fork.parent, fork.session_id].includes(id) && fork.job_id !== watched,
  );
  const grave = overview.cautions.find((each) => each.level !== "note");
  return (
    <div className="banners">
      {parent && (
        <Notice level="note">
          <div className="line">
            <span>
              A fork of {report ? parent : <a href={sessionHref(parent, "timeline", { step })}>its parent</a>}{" "}
              at step {step}, with{edits.length ? "" : " no edit"}
            </span>
            {edits.slice(0, EDITS_SHOWN).map((edit, at) => (
              <code key={at} className="clipped">
                {edit}
              </code>
            ))}
            {edits.length > EDITS_SHOWN && <span>and {edits.length - EDITS_SHOWN} more</span>}
            <span className="spacer" />
            {!report && <a href={sessionHref(parent, "divergence", { with: id })}>Compare them</a>}
          </div>
        </Notice>
      )}
      {running.map((fork) => (
        <Notice key={fork.job_id} level="warning">
          A fork at step {fork.step} is running.{" "}
          <a href={sessionHref(fork.parent, "fork", { step: fork.step, job: fork.job_id })}>
            Watch or stop it
          </a>
        </Notice>
      ))}
      {grave && (
        <Notice level={grave.level}>
          <div className="line">
            <span className="clipped">
              <Sentence text={grave.text} />
            </span>
            <button type="button" className="link" onClick={onMore}>
              Details
            </button>
          </div>
        </Notice>
      )}
    </div>
  );
}

export function AboutDialog({ overview, onClose }: { overview: Overview; onClose: () => void }) {
  const { session, cautions, traceback } = overview;
  const fields = {
    Name: session.name,
    Id: session.session_id,
    Intent: session.intent,
    Outcome: session.outcome && describeOutcome(session.outcome),
    Source: spaced(session.source_format),
    Started: when(session.created_at),
    Duration: session.duration && `${count(session.duration)} s`,
    Steps: count(session.turn_count),
    Tokens: session.tokens && `${count(session.tokens)}, as reported`,
    Agents: overview.agents.join(", "),
    Edits: overview.edits.join("\n"),
  };
  return (
    <Dialog title="About this session" wide onClose={onClose}>
      <dl>
        {Object.entries(fields)
          .filter(([, value]) => value)
          .map(([name, value]) => (
            <Fragment key={name}>
              <dt className="muted">{name}</dt>
              <dd className="text">{value}</dd>
            </Fragment>
          ))}
      </dl>
      {cautions.map(({ level, text }, at) => (
        <Notice key={at} level={level}>
          <Sentence text={text} />
        </Notice>
      ))}
      {traceback && <pre className="text">{traceback}</pre>}
    </Dialog>
  );
}
