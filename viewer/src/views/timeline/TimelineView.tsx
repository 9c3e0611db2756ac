import { ChevronDown, ChevronUp } from "lucide-react";
import { useMemo, useState } from "react";
import { report } from "../../api/source";
import { sum } from "../../components/Composition";
import { Notice } from "../../components/Notice";
import { StepPicker } from "../../components/StepPicker";
import { count } from "../../format";
import { useTravelKeys } from "../../keys";
import { change, NO_PASSAGE, numberIn } from "../../route";
import { clamp, holds, placeOf } from "../../steps";
import { recall, remember } from "../../storage";
import { ContextPane } from "../context/ContextPane";
import type { ViewProps } from "../SessionView";
import { ChartLegend } from "./ChartLegend";
import { LimitControl } from "./LimitControl";
import { marksAt } from "./marks";
import { StepList } from "./StepList";
import { TokenChart } from "./TokenChart";
import "./timeline.css";

export function TimelineView({ route, subject, overview }: ViewProps) {
  const agent = overview.agents.indexOf(route.params.get("agent") ?? "");
  // The listed steps, as places in the overview's lists.
  const places = useMemo(
    () => overview.steps.flatMap((_, at) => (agent < 0 || overview.agent_of[at] === agent ? at : [])),
    [overview, agent],
  );
  const steps = useMemo(() => places.map((at) => overview.steps[at] ?? 0), [overview, places]);
  const peak = useMemo(
    () => places.reduce((most, at) => Math.max(most, sum(overview.parts[at] ?? [])), 0),
    [overview, places],
  );

  // With no step in the address it is the last, so the view follows a run that grows.
  const asked = numberIn(route.params, "step") ?? report?.step ?? undefined;
  const place = clamp(asked === undefined ? Infinity : placeOf(steps, asked), 0, steps.length - 1);
  const step = steps[place] ?? 0;
  const isLive = overview.session.status === "recording";
  const travel = (to: number) =>
    change({ ...NO_PASSAGE, step: isLive && to === steps.length - 1 ? null : steps[to] });
  useTravelKeys(place, steps.length, travel, (key) => {
    const isMarked = (each: number) => marksAt(overview, each).length > 0;
    const marked =
      key === "]"
        ? steps.findIndex((each) => each > step && isMarked(each))
        : key === "["
          ? steps.findLastIndex((each) => each < step && isMarked(each))
          : -1;
    return marked < 0 ? undefined : marked;
  });

  const [hasChart, setChart] = useState(recall("localStorage", "chart") !== "hidden");
  const chartAction = hasChart ? "Hide the chart" : "Show the chart";
  function toggleChart() {
    remember("localStorage", "chart", hasChart ? "hidden" : "shown");
    setChart(!hasChart);
  }

  return (
    <>
      {" "}
      {asked !== undefined && !holds(overview.steps, asked) && (
        <Notice level="warning">
          This session has no step {asked}, so step {step} is shown.
        </Notice>
      )}
      <section className="chart-panel" aria-label="Tokens over the run">
        <div className="line">
          <ChartLegend overview={overview} places={places} />
          <span className="spacer" />
          {overview.agents.length > 1 && (
            <select
              aria-label="Agent"
              value={overview.agents[agent] ?? ""}
              onChange={({ target }) => {
                const chosen = overview.agents.indexOf(target.value);
                const own = overview.steps.filter((_, at) => chosen < 0 || overview.agent_of[at] === chosen);
                change({ ...NO_PASSAGE, agent: target.value, step: own[placeOf(own, step)] ?? own.at(-1) });
              }}
            >
              <option value="">All {count(overview.agents.length)} agents</option>
              {overview.agents.map((name) => (
                <option key={name}>{name}</option>
              ))}
            </select>
          )}
          {!report && <LimitControl subject={subject} />}
          <button
            type="button"
            className="quiet icon"
            aria-label={chartAction}
            title={chartAction}
            onClick={toggleChart}
          >
            {hasChart ? <ChevronUp /> : <ChevronDown />}
          </button>
        </div>
        {hasChart && (
          <TokenChart
            overview={overview}
            places={places}
            steps={steps}
            peak={peak}
            place={place}
            travel={travel}
          />
        )}
      </section>
      <div className="split">
        <StepList
          subject={subject}
          overview={overview}
          places={places}
          peak={peak}
          place={place}
          travel={travel}
        />
        <ContextPane
          route={route}
          subject={subject}
          version={overview.version}
          step={step}
          agent={overview.agents[overview.agent_of[places[place] ?? 0] ?? -1]}
          picker={<StepPicker steps={steps} place={place} travel={travel} />}
        />
      </div>
    </>
  );
}
