import { ChartArea, Download, GitCompareArrows, GitFork, ScanSearch } from "lucide-react";
import { useEffect, useState } from "react";
import { useOverview } from "../api/queries";
import { report } from "../api/source";
import { type Overview, STRATEGIES, type Subject } from "../api/types";
import { Status } from "../components/Badges";
import { Failure, Notice, Sentence, Waiting } from "../components/Notice";
import { TopBar } from "../components/TopBar";
import { capitalised, plural } from "../format";
import { numberIn, type Route, sessionHref, TABS, tabHref } from "../route";
import { DivergenceView } from "./divergence/DivergenceView";
import { ExportDialog } from "./ExportDialog";
import { FactsView } from "./facts/FactsView";
import { ForkView } from "./fork/ForkView";
import { TimelineView } from "./timeline/TimelineView";

export interface ViewProps {
  route: Route;
  subject: Subject;
  overview: Overview;
}

const VIEWS = {
  timeline: [ChartArea, TimelineView],
  facts: [ScanSearch, FactsView],
  divergence: [GitCompareArrows, DivergenceView],
  fork: [GitFork, ForkView],
} as const;

// An exported page has no server to compare or fork with.
const OPEN_TABS = TABS.slice(0, report ? (report.facts.length ? 2 : 1) : undefined);

export function SessionView({ id, route }: { id: string; route: Route }) {
  const tab = OPEN_TABS.includes(route.tab) ? route.tab : "timeline";
  const limit = !report && (tab === "timeline" || tab === "facts") && numberIn(route.params, "limit");
  const strategy = STRATEGIES.find((each) => each === route.params.get("strategy"));
  const asked: Subject = limit && limit > 0 ? { id, limit, strategy } : { id };
  const { data: overview, error } = useOverview(asked);
  const [isExporting, setExporting] = useState(false);
  const session = overview?.session;
  const name = session?.name ?? id;
  useEffect(() => {
    document.title = `${name} · ${capitalised(tab)} · Context Time Machine`;
  }, [name, tab]);

  const View = VIEWS[tab][1];
  return (
    <>
      <TopBar home={report ? "Report" : "Sessions"}>
        <div className="session-title">
          <h1 title={[name, session?.session_id, session?.intent].filter(Boolean).join("\n")}>{name}</h1>
          {session && <Status status={session.status} />}
        </div>
        <nav className="tabs" aria-label="Views">
          {OPEN_TABS.map((each) => {
            const Icon = VIEWS[each][0];
            return (
              <a key={each} href={tabHref(route, each)} aria-current={each === tab && "page"}>
                <Icon /> {capitalised(each)}
              </a>
            );
          })}
        </nav>
        <span className="spacer" />
        {!report && overview && (
          <button type="button" className="quiet" onClick={() => setExporting(true)}>
            <Download /> Export
          </button>
        )}
      </TopBar>
      <main className="view">
        {error && <Failure error={error} />}
        {!overview && !error && <Waiting>Opening the session…</Waiting>}
        {overview && <AboutTheRun overview={overview} />}
        {overview?.steps.length === 0 && (
          <div className="empty">
            <h2>No steps {overview.session.status === "recording" ? "yet" : "were recorded"}</h2>
            <p>A step is one call that asks a model for a reply.</p>
          </div>
        )}
        {overview && overview.steps.length > 0 && (
          <View route={route} subject={{ ...asked, id: overview.session.session_id }} overview={overview} />
        )}
      </main>
      {isExporting && session && (
        <ExportDialog id={session.session_id} route={route} onClose={() => setExporting(false)} />
      )}
    </>
  );
}

function AboutTheRun({ overview: { session, cautions, edits } }: { overview: Overview }) {
  const [first, ...others] = cautions;
  const { session_id: id, parent, fork_step: step } = session;
  return (
    <div className="banners">
      {parent && (
        <Notice level="note">
          A fork of {report ? parent : <a href={sessionHref(parent, "timeline", { step })}>{parent}</a>} at
          step {step}
          {edits.length ? ", with " : ", with no edit"}
          {edits.slice(0, 3).map((edit, at) => (
            <code key={at}>{edit}</code>
          ))}
          {edits.length > 3 && ` and ${edits.length - 3} more`}.{" "}
          {!report && <a href={sessionHref(parent, "divergence", { with: id })}>Compare them</a>}
        </Notice>
      )}
      {first && (
        <Notice level={first.level}>
          <Sentence text={first.text} />
          {others.length > 0 && (
            <details>
              <summary>{plural(others.length, "more note")}</summary>
              {others.map((each, at) => (
                <p key={at}>
                  <Sentence text={each.text} />
                </p>
              ))}
            </details>
          )}
        </Notice>
      )}
    </div>
  );
}
