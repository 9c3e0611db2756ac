"""Give replies their verdicts. A check's plain words are put to the judge, once for each distinct reply."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from context_time_machine.analysis.session.session import Session
from context_time_machine.analysis.tokens.counting import token_ceiling
from context_time_machine.common.wording import plural
from context_time_machine.replay.callbacks import Confirm, Quote
from context_time_machine.replay.experiments.judge.answers import verdict_in
from context_time_machine.replay.experiments.judge.framing import DATA_RULE, framed
from context_time_machine.replay.experiments.judge.model import Judge, JudgeQuestion
from context_time_machine.replay.experiments.sampling.checks import Check, Reply
from context_time_machine.replay.experiments.sampling.scheduler import Halted, Scheduler
from context_time_machine.replay.experiments.sampling.spending import total_cost
from context_time_machine.replay.options import RouteOptions

_INSTRUCTIONS = f"""\
You check one reply of an AI agent against a requirement.
{DATA_RULE}

The reply must meet all of this:
{{requirements}}

Answer with one JSON object and nothing else. Its "reason" is one short sentence. Its "verdict" is "yes" if \
the reply meets the requirement, "no" if it does not, and "unsure" if the reply does not show which."""
_USUAL_REPLY_TOKENS = 300


class Checker:
    """A check at work. Making one sends nothing, and without plain words it never does."""

    def __init__(
        self,
        scheduler: Scheduler,
        check: Check,
        session: Session,
        route: RouteOptions,
        confirm: Confirm | None,
        mask: Callable[[str], str] = str,
    ) -> None:
        """`mask` hides the secrets that the caller has put back into the replies."""
        self.check, self._mask = check, mask
        options = check.judge if check.statements else None
        self._judge = Judge(scheduler, session, options, route, confirm) if options else None
        self._asked: set[JudgeQuestion] = set()
        # By what a reply says and calls. More is masked as time goes on, which must not change a question.
        self._questions: dict[tuple[str, str], JudgeQuestion] = {}

    def ask(self, replies: Iterable[Reply]) -> None:
        """Gets the verdicts that are lacking. Raises Halted."""
        if self._judge is None:
            return
        questions = [self._question(self._judge, reply) for reply in replies if self.check.passes(reply)]
        self._asked.update(questions)
        self._judge.ask(question for question in questions if self._fits(self._judge, question))
        if questions and all(question.error for question in self._asked):
            raise Halted(f"since {questions[0].why_unread}", is_error=True)

    def awaits(self, reply: Reply) -> bool:
        """Whether its verdict needs a call that has not been made."""
        if self._judge is None or not self.check.passes(reply):
            return False
        question = self._question(self._judge, reply)
        return question.is_open and self._fits(self._judge, question)

    def calls_for(self, replies: Iterable[Reply]) -> int:
        judge = self._judge
        return len({self._question(judge, reply) for reply in replies if self.awaits(reply)}) if judge else 0

    def verdict(self, reply: Reply) -> bool | None:
        """None is neither a pass nor a fail."""
        if not self.check.passes(reply):
            return False
        if self._judge is None:
            return True
        question = self._question(self._judge, reply)
        return None if question.answer is None else verdict_in(question.answer, question.text)

    def why_unsure(self, reply: Reply) -> str:
        """For a reply that has no verdict."""
        assert self._judge
        question = self._question(self._judge, reply)
        if question.is_open and not self._fits(self._judge, question):
            return "it is too long for the judge"
        return question.why_unread if question.answer is None else "the judge gave no clear yes or no"

    def about_the_unsure(self, replies: Iterable[Reply]) -> Iterator[str]:
        for why, count in Counter(map(self.why_unsure, replies)).items():
            yield f"Unsure of {plural(count, 'sample')}, not counted: {why}."

    def added_to(self, quote: Quote, replies: int) -> Quote:
        """With a call to the judge for each of so many replies, though equal ones will share it."""
        if self._judge is None or not replies:
            return quote
        each = self._judge.cost_of(token_ceiling(_INSTRUCTIONS) + _USUAL_REPLY_TOKENS)
        return replace(
            quote,
            what=f"{quote.what}, and a verdict on each distinct reply",
            calls=quote.calls + replies,
            is_exact=False,
            where=f"{quote.where} and {self._judge.where}" if quote.calls else self._judge.where,
            cost=total_cost([quote.cost, each and each * replies]),
            cautions=[*quote.cautions, *self._judge.cautions],
        )

    def notes(self) -> list[str]:
        if self._judge is None or not self._asked:
            return []
        return [f"Whether a reply meets --expect-that is the opinion of {self._judge.model}, which may err."]

    def _question(self, judge: Judge, reply: Reply) -> JudgeQuestion:
        said = reply.text, "\n".join(map(str, reply.tool_calls))
        if said not in self._questions:
            self._questions[said] = self._new_question(judge, *said)
        return self._questions[said]

    def _new_question(self, judge: Judge, words: str, calls: str) -> JudgeQuestion:
        def shown(text: str) -> str:
            return judge.secrets.mask(self._mask(text))

        requirements = "\n".join(f"- {' '.join(shown(text).split())}" for text in self.check.statements)
        sections = [
            f"The agent said:\n{framed(shown(words))}" if words else "The agent said nothing.",
            f"It called these tools:\n{framed(shown(calls))}" if calls else "It called no tool.",
            "Does the reply meet the requirement? Give the JSON object.",
        ]
        return judge.question(_INSTRUCTIONS.format(requirements=requirements), "\n\n".join(sections))

    @staticmethod
    def _fits(judge: Judge, question: JudgeQuestion) -> bool:
        """A verdict on a part of a reply could be wrong. Where the window is unknown, the server decides."""
        return judge.is_window_assumed or token_ceiling(question.instructions + question.text) <= judge.room
