"""Four times the steps take about four times the work, whatever the run's shape."""

import sys

import pytest
from growth import SHAPES, record

import context_time_machine as tm
from context_time_machine.reports.export.offline import offline_report
from context_time_machine.reports.export.report import render
from context_time_machine.reports.timeline import TimelineScan

FEW, MANY = 50, 200
shapes = pytest.mark.parametrize("shape", SHAPES)


def lines_run(work, *arguments):
    """How many lines of Python it takes."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        work(*arguments)
    finally:
        sys.settrace(earlier)
    return count


def with_agents_known(path, **limits):
    """Telling agents apart looks a fixed way back, so it is linear only in runs longer than these."""
    session = tm.load(path, **limits)
    assert all(turn.agent_name for turn in session.turns)
    return session


def exported(session, format):
    return b"".join(render(session, format, [], None, (), False))


@shapes
def test_diverge_is_linear(shape):
    find = tm.DivergenceFinder(embedding_model="none").find
    _, few, many = (
        lines_run(find, *(with_agents_known(record(shape, steps, seed)) for seed in (0, 1)))
        for steps in (4, FEW, MANY)
    )
    assert many < 4.8 * few


@pytest.mark.parametrize(
    ("shape", "limits"),
    [
        *((shape, {}) for shape in SHAPES),
        ("a growing chat", {"window": 200}),
        ("a tool loop", {"limit": 300}),
    ],
)
def test_an_export_is_linear_in_work_and_in_size(shape, limits):
    # Only so many simulated contexts are cached, and both runs must be past that.
    scale = 3 if "limit" in limits else 1
    warm_up, *runs = (record(shape, steps, 0) for steps in (4, scale * FEW, scale * MANY))
    for format in ("html", "markdown"):
        exported(tm.load(warm_up), format)
        few, many = (lines_run(exported, with_agents_known(run, **limits), format) for run in runs)
        assert many < 4.8 * few, format
    surveys = (TimelineScan(tm.load(run, **limits)).completed() for run in runs)
    few, many = (
        sum(map(len, offline_report(survey, survey.overview(), [], None, False))) for survey in surveys
    )
    assert many < 4.5 * few
