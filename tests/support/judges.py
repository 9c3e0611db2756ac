"""Scripted judges for a loopback server, and a way to have one read a run."""

import json

import context_time_machine as tm
from context_time_machine.replay.callbacks import Callbacks
from context_time_machine.replay.experiments.judge.options import JudgeOptions
from context_time_machine.replay.experiments.judge.reader import RunReader
from context_time_machine.replay.experiments.sampling.scheduler import Scheduler
from context_time_machine.replay.experiments.sampling.spending import Budget
from context_time_machine.replay.options import RouteOptions
from tests.support import replies
from tests.support.agents import history_of, rejection
from tests.support.provider import Response, failure, whole

JUDGE = "arbiter"
NO_STEP = {"step": None}


def question_in(request):
    content = history_of(request.json)[-1]["content"]
    return content if isinstance(content, str) else content[0]["text"]


def judge_with(provider, answer, model=JUDGE):
    """`answer(question)` gives text, JSON or a Response. The result lists the judge's requests."""
    agent, asked = provider.model, []

    def respond(request):
        api = replies.api_of(request.path)
        if request.json["model"] != model:
            return agent(request)
        asked.append(request)
        if reason := rejection(api, request.json):
            return failure(400, reason)
        said = answer(question_in(request)) if callable(answer) else answer
        if isinstance(said, Response):
            return said
        return whole(replies.body(api, said if isinstance(said, str) else json.dumps(said)))

    provider.model = respond
    return asked


def read(record, findings=(), *, budget=None, route=None, consent=True, model=JUDGE, **judge):
    """The quote and the reading."""
    scheduler, options = Scheduler(Budget(**budget or {}), None), JudgeOptions(model=model, **judge)
    reader = RunReader(scheduler, tm.load(record), options, RouteOptions(**route or {}), None, findings)
    quote = reader.quote()
    with scheduler.running(quote, Callbacks(consent=consent)):
        return quote, reader.run()
