import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { ScanSearch, X } from "lucide-react";
import { useState } from "react";
import { report, source } from "../../api/source";
import type { FactEvent } from "../../api/types";
import { Role } from "../../components/Badges";
import { Failure, Notice, Waiting } from "../../components/Notice";
import { capitalised, count, plural } from "../../format";
import { change, type Route } from "../../route";
import type { ViewProps } from "../SessionView";
import { PresenceBar, PresenceLegend, passageHref, StepAxis } from "./PresenceBar";
import "./facts.css";

const SIGNS: Record<FactEvent["sign"], [string, string]> = {
  "+": ["+", "good"],
  "~": ["≈", "good"],
  "-": ["−", "bad"],
  x: ["×", "bad"],
  "±": ["±", "caution"],
  "?": ["?", "caution"],
  "·": ["·", "plain"],
};
const FIRST_EVENTS = 6;

export function FactsView(props: ViewProps) {
  const { params } = props.route;
  const facts = report ? report.facts.map((each) => each.fact_text) : params.getAll("fact");
  const tracked = { fact: facts, regex: report ? [] : params.getAll("regex") };
  const [isRegex, setRegex] = useState(false);
  const [typed, setTyped] = useState("");
  function track() {
    const added = typed.split("\n").map((line) => line.trim());
    const kind = isRegex ? "regex" : "fact";
    change({ [kind]: [...new Set([...tracked[kind], ...added.filter(Boolean)])] });
    setTyped("");
  }
  return (
    <div className="scroller">
      <div className="facts">
        {!report && (
          <form
            className="line fact-form"
            onSubmit={(event) => {
              event.preventDefault();
              track();
            }}
          >
            <textarea
              aria-label="Facts to track"
              placeholder="Something that the agent should have known. Several go on separate lines."
              rows={Math.min(6, typed.split("\n").length)}
              value={typed}
              onChange={(event) => setTyped(event.target.value)}
              onKeyDown={(event) => {
                if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
                event.preventDefault();
                track();
              }}
            />
            <label className="choice">
              <input type="checkbox" checked={isRegex} onChange={() => setRegex(!isRegex)} />
              Regular expression
            </label>
            <button type="submit" className="primary">
              Track
            </button>
          </form>
        )}
        {props.subject.limit && (
          <Notice level="warning">
            These contexts are simulated under a limit of {count(props.subject.limit)} tokens.{" "}
            <button type="button" className="link" onClick={() => change({ limit: null, strategy: null })}>
              Stop simulating
            </button>
          </Notice>
        )}
        {facts.length + tracked.regex.length === 0 && (
          <div className="empty">
            <ScanSearch className="emblem" />
            <h2>When did the model last see it?</h2>
            <p>
              Type a rule, a decision or a value, in the run’s words or your own. You will see at which steps
              it was in the context, and why it left.
            </p>
          </div>
        )}
        {Object.entries(tracked).flatMap(([kind, texts]) =>
          texts.map((text) => (
            <Fact
              key={`${kind} ${text}`}
              {...props}
              text={text}
              isRegex={kind === "regex"}
              onRemove={() => change({ [kind]: texts.filter((each) => each !== text) })}
            />
          )),
        )}
      </div>
    </div>
  );
}

interface FactProps extends ViewProps {
  text: string;
  isRegex: boolean;
  onRemove: () => void;
}

function Fact({ route, subject, overview, text, isRegex, onRemove }: FactProps) {
  const isLive = overview.session.status === "recording";
  const { data: fact, error } = useQuery({
    queryKey: ["fact", subject, text, isRegex, overview.session.status],
    queryFn: () => source.fact(subject, text, isRegex),
    placeholderData: keepPreviousData,
    refetchInterval: isLive && 3000,
  });
  return (
    <section className="card fact" aria-label={text}>
      <div className="line">
        <h2>{text}</h2>
        {isRegex && <span className="tag">regular expression</span>}
        <span className="spacer" />
        {!report && (
          <button
            type="button"
            className="quiet icon"
            aria-label={`Stop tracking ${text}`}
            onClick={onRemove}
          >
            <X />
          </button>
        )}
      </div>
      {error && <Failure error={error} />}
      {!fact && !error && <Waiting>Searching every context…</Waiting>}
      {fact && <p className="verdict">{fact.verdict}</p>}
      {fact?.lanes.map((lane) => (
        <div key={lane.agent} className="lane">
          {(fact.lanes.length > 1 || fact.other_agents > 0) && <h3>Agent {lane.agent}</h3>}
          <PresenceBar lane={lane} overview={overview} route={route} />
          <StepAxis steps={overview.steps} />
          <Events events={lane.events} route={route} />
        </div>
      ))}
      {fact && <PresenceLegend lanes={fact.lanes} />}
      {fact && fact.nearest.length > 0 && (
        <div className="lane">
          <h3>The nearest passages</h3>
          <Events events={fact.nearest} route={route} />
        </div>
      )}
      {fact && (fact.other_agents > 0 || fact.notes.length > 0) && (
        <p className="muted">
          {fact.other_agents > 0 && `${plural(fact.other_agents, "other agent")} never had it. `}
          {fact.notes.join(" ")}
        </p>
      )}
    </section>
  );
}

function Events({ events, route }: { events: FactEvent[]; route: Route }) {
  const [shown, setShown] = useState(FIRST_EVENTS);
  return (
    <>
      {events.slice(0, shown).map((event, at) => {
        const [sign, tone] = SIGNS[event.sign];
        const own = event.quotes.findLast(({ passage }) => passage.step === event.step)?.passage;
        return (
          <div key={at} className="event">
            <span className={`sign ${tone}`} aria-hidden>
              {sign}
            </span>
            <a href={passageHref(route, event.step, own)}>Step {event.step}</a>
            <div>
              {capitalised(event.text)}
              {event.quotes.map(({ before, passage, after }, place) => (
                <a key={place} className="passage" href={passageHref(route, passage.step, passage)}>
                  <Role role={passage.place} />
                  <span className="quoted">
                    {before}
                    <b>{passage.text}</b>
                    {after}
                  </span>
                  <span className="muted">
                    {passage.position === null ? passage.name : `message ${passage.position}`} of step{" "}
                    {passage.step}
                  </span>
                </a>
              ))}
              {event.remarks.map((remark) => (
                <p key={remark} className="remark">
                  {capitalised(remark)}
                </p>
              ))}
            </div>
          </div>
        );
      })}
      {events.length > shown && (
        <button type="button" className="link" onClick={() => setShown(shown + 50)}>
          Show more of the {count(events.length)} changes
        </button>
      )}
    </>
  );
}
