import { ChartArea, Download, GitCompareArrows, GitFork, Info, ScanSearch } from "lucide-react";
import { useEffect, useState } from "react";
import { useOverview } from "../api/queries";
import { report } from "../api/source";
import { type Overview, STRATEGIES, type Subject } from "../api/types";
import { Outcome, Status } from "../components/Badges";
import { Failure, Waiting } from "../components/Notice";
import { TopBar } from "../components/TopBar";
import { capitalised, plural } from "../format";
import { numberIn, type Route, TABS, tabHref } from "../route";
import { AboutDialog, Banners } from "./AboutTheRun";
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
  const [dialog, setDialog] = useState<"about" | "export">();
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
          <h1 title={name}>{name}</h1>
          {session && <Status status={session.status} />}
          {session?.outcome && <Outcome outcome={session.outcome} />}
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
        {overview && (
          <button type="button" className="quiet" onClick={() => setDialog("about")}>
            <Info /> About
            {overview.cautions.length > 0 && (
              <span className="tag">{plural(overview.cautions.length, "note")}</span>
            )}
          </button>
        )}
        {!report && overview && (
          <button type="button" className="quiet" onClick={() => setDialog("export")}>
            <Download /> Export
          </button>
        )}
      </TopBar>
      <main className="view">
        {error && <Failure error={error} />}
        {!overview && !error && <Waiting>Opening the session…</Waiting>}
        {overview && <Banners overview={overview} onMore={() => setDialog("about")} />}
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
      {dialog === "about" && overview && (
        <AboutDialog overview={overview} onClose={() => setDialog(undefined)} />
      )}
      {dialog === "export" && session && (
        <ExportDialog id={session.session_id} route={route} onClose={() => setDialog(undefined)} />
      )}
    </>
  );
}
