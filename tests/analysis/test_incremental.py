"""Whatever reads only what is new in a step must agree with its plain definition."""

import heapq
import random
from collections import Counter
from difflib import SequenceMatcher
from itertools import accumulate, count, pairwise

import pytest

import context_time_machine as tm
from context_time_machine.analysis.changes.diff import diff
from context_time_machine.analysis.contexts.messages import Message
from context_time_machine.analysis.divergence.judge import SamenessJudge
from context_time_machine.analysis.divergence.run import ComparedRun, ElementReader
from context_time_machine.analysis.divergence.similarity import RunningSimilarity, shared, words_of
from context_time_machine.analysis.divergence.step_pairing import StepPairing
from context_time_machine.analysis.facts.corpus import Corpus
from context_time_machine.analysis.facts.match import FactMatch, Verdict
from context_time_machine.analysis.facts.presence import sightings
from context_time_machine.analysis.facts.shortlist import _best_at_each
from context_time_machine.analysis.local_models.meaning import Meaning
from context_time_machine.analysis.session.search import search
from context_time_machine.analysis.session.simulation import Limits
from context_time_machine.common.wording import step_ranges
from context_time_machine.history.alignment import align
from context_time_machine.history.carryover import carryover
from context_time_machine.history.conversation import Conversations
from context_time_machine.history.pairing import ToolPairing
from context_time_machine.history.shared_list import SharedList, SharedListBuilder
from context_time_machine.providers import FAMILIES
from context_time_machine.reports.blocks import plain
from context_time_machine.reports.search import search_report
from tests.support.histories import changing_lists, message, random_session

seeds = pytest.mark.parametrize("seed", range(4))


@pytest.mark.parametrize("seed", range(20))
def test_a_shared_list_behaves_as_its_list(seed):
    rng, list_builder = random.Random(seed), SharedListBuilder()
    lists = list(changing_lists(rng, lambda: [rng.randrange(300) for _ in range(rng.randrange(6))], 120))
    built = [(list_builder.shared_list(items), items) for items in lists]
    for (earlier, before), (_, after) in pairwise(built):
        carried, entries = carryover(earlier, list_builder.shared_list(after)), list(before)
        assert carried.update(entries, after.__getitem__) == [before[at] for at in carried.gone]
        assert entries == after
        assert all(before[a] == after[b] for a, b in carried.items())
    rng.shuffle(built)
    for shared_list, items in built:
        start, stop = (rng.randrange(-5, len(items) + 5) for _ in range(2))
        chosen = [at for at in range(len(items)) if rng.random() < 0.8]
        assert (list(shared_list), list(reversed(shared_list)), shared_list.column(str)) == (
            items,
            items[::-1],
            [*map(str, items)],
        )
        assert shared_list[start:stop].to_list() == items[start:stop]
        assert shared_list[start:stop].total(abs) == sum(items[start:stop])
        assert shared_list.selected(chosen).to_list() == [items[at] for at in chosen]
        assert shared_list.last(_is_round) == max(
            (at for at, n in enumerate(items) if _is_round(n)), default=None
        )


def _is_round(number):
    return number % 20 == 0


@pytest.mark.parametrize("seed", range(10))
def test_distinct_messages_align_as_the_matcher_has_them(seed):
    rng, numbers = random.Random(seed), count()
    lists = changing_lists(rng, lambda: [message(chr(0x4E00 + next(numbers))) for _ in range(3)])
    for before, after in pairwise(lists):
        blocks = SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks()
        assert align(before, after) == {a + at: b + at for a, b, size in blocks for at in range(size)}


@seeds
def test_a_tally_is_the_same_in_whatever_order_the_steps_are_read(seed):
    turns = random_session(seed).turns * 2
    random.Random(seed).shuffle(turns)
    for turn in turns:
        asked = max((at for at, each in enumerate(turn.messages) if each.role == "user"), default=0)
        parts = Counter()
        for at, each in enumerate(turn.messages):
            talk = "history" if at < asked else "current"
            parts[{"system": "system", "tool": "results"}.get(each.role, talk)] += each.token_count
        assert Counter(turn.context.tally._asdict()) == parts


@seeds
@pytest.mark.parametrize("api", ["chat", "responses"])
def test_orphans_and_conversations_carry_over(seed, api):
    earlier, conversations, made = None, Conversations(), []
    for turn in random_session(seed, only_grows=seed == 0).turns:
        earlier = ToolPairing(turn.context.shared_list, FAMILIES[api], False, earlier)
        assert earlier.unpaired == ToolPairing(turn.messages, FAMILIES[api], False).unpaired
        keys = {each.key for each in turn.messages if each.role != "system"}
        made.append((conversations.of(turn.context.shared_list), keys))
    for (one, our_keys), (other, their_keys) in pairwise(made):
        assert (set(one), len(one), one <= other) == (our_keys, len(our_keys), our_keys <= their_keys)
        assert one.count_shared(other) == len(our_keys & their_keys)


def _order_of_leaving(strategy, sizes, room):
    def fitting(some, share):
        return sum(total <= share * room for total in accumulate(some))

    units = list(range(len(sizes)))
    if strategy == "sliding-window":
        behind = max(1, len(units) - fitting(sizes[::-1], 1.25))
        return units[:behind] + sorted(units[behind:], key=lambda n: -sizes[n] * (len(units) - n))
    if strategy == "local-global":
        start = max(fitting(sizes, 0.25), fitting(sizes[:1], 1))
        end = max(start, len(units) - fitting(sizes[::-1], 0.5))
        middle = sorted(units[start:end], key=lambda n: n & -n)
        return middle + units[1:start][::-1] + units[end:] + units[: min(1, start)]
    return units


def _evicted(messages, over, strategy):
    units, callers = {}, {}
    for at, each in enumerate(messages):
        if each.role == "assistant":
            callers |= dict.fromkeys(each.call_ids, at)
        if each.role != "system":
            units.setdefault(callers.get(min(each.call_ids), at) if each.call_ids else at, []).append(at)
    free = sorted(units.values(), key=max)[:-1]
    free.sort()
    sizes, gone = [sum(messages[at].token_count + 3 for at in unit) for unit in free], []
    for unit in _order_of_leaving(strategy, sizes, sum(sizes) - over):
        if over > 0:
            gone, over = gone + free[unit], over - sizes[unit]
    return sorted(gone)


@seeds
@pytest.mark.parametrize("strategy", ["oldest-first", "sliding-window", "local-global"])
def test_eviction_is_the_same_in_whatever_order_the_steps_are_read(seed, strategy):
    session, checked = random_session(seed, only_grows=seed % 2), 0
    for limit in (30, 150, 500):
        turns = list(session.under(Limits(limit, strategy)).turns)
        random.Random(seed).shuffle(turns)
        for turn in turns:
            whole = session.turn(turn.turn_number).messages
            gone = _evicted(whole, sum(each.token_count + 3 for each in whole) + 3 - limit, strategy)
            assert turn.messages == [each for at, each in enumerate(whole) if at not in gone]
            assert list(turn.simulation.evicted if turn.simulation else []) == gone
            checked += bool(gone)
    assert checked > 30


@seeds
def test_a_fact_is_decided_as_if_each_step_were_read_whole(seed):
    rng, turns = random.Random(seed), random_session(seed).turns
    corpus = Corpus(turns)
    matches = {
        source: FactMatch(rng.choice(["paraphrase", "altered", "absent"]), rng.choice([0.8, 0.9]), (0, 1))
        for source in corpus.sources
        if rng.random() < 0.3
    }
    scores = {source: match.score for source, match in matches.items()}
    found = sightings(corpus, matches, allows_doubt=False, as_sent=False)
    for turn, sighting, best in zip(
        turns, found, _best_at_each(next(corpus.by_agent()), scores), strict=True
    ):
        sources, verdict = list(map(corpus.source_of, turn.messages)), Verdict()
        for at, source in enumerate(sources):
            if source in matches:
                verdict.offer(matches[source], at)
        assert sighting.entry.message_position == (verdict.decide() or (None, -1))[1]
        assert best == heapq.nlargest(4, dict.fromkeys(filter(scores.get, sources)), key=scores.get)


@seeds
def test_search_lists_every_step_that_held_a_text(seed):
    session = random_session(seed)
    hits = [hit for query in ("ok", "Lisbon") for hit in search(session, query) if hit.position is not None]
    assert hits
    for hit in hits:
        held = [
            turn.turn_number
            for turn in session.turns
            if any((each.role, each.content) == (hit.place, hit.text) for each in turn.messages)
        ]
        assert list(hit.steps()) == held
        assert f" {step_ranges(held)} ·" in plain(next(search_report("", [hit])))


@seeds
def test_runs_are_compared_as_if_each_context_were_read_whole(seed):
    reader = ElementReader([])
    a, b = (
        ComparedRun(random_session(each, only_grows=seed < 2).turns, reader)
        for each in (seed, seed + seed % 2)
    )
    judge = SamenessJudge((a.clock, b.clock), Meaning(tm.EmbeddingService("none")), 0.85)
    ours, theirs = a.agents["main"], b.agents["main"]
    pairing, running, rng = StepPairing(ours, theirs, judge), RunningSimilarity(), random.Random(seed)
    for one, other in zip(ours, theirs, strict=False):
        now, before = Counter(one.messages), Counter(one.previous.messages if one.previous else ())
        assert (Counter(one.fresh), Counter(one.lost)) == (now - before, before - now)
        assert pairing.gap(one, other) == judge.lists(list(one.messages), list(other.messages))
        running.move_to((one, other))
        if rng.random() < 0.5:
            assert running.similarity() == pytest.approx(
                shared(words_of(one.messages), words_of(other.messages))
            )


def _growing(steps):
    def exchange(step):
        return [
            {"role": "user", "content": f"Look at ticket {step}."},
            {"role": "assistant", "content": "Done."},
        ]

    turns = [{"turn": step, "messages": exchange(step)} for step in range(1, steps + 1)]
    return tm.SessionLoader().load({"turns": turns}, turns="deltas")


@pytest.mark.parametrize(
    "analyse",
    [
        lambda session: tm.TokenAnalyzer().analyze_session(session),
        lambda session: tm.TokenAnalyzer(limit=60).analyze_session(session),
        lambda session: tm.FactTracker(embedding_model="none").track(session, "The ticket went to Lisbon"),
        lambda session: tm.DivergenceFinder(embedding_model="none").find(session, session),
        lambda session: diff(session, 1, session.turn_count),
        lambda session: search(session, "ticket"),
    ],
)
def test_a_growing_history_is_not_read_again_at_each_step(analyse, monkeypatch):
    reads = Counter()

    def counted(message, name):
        reads[session.turn_count] += 1
        return object.__getattribute__(message, name)

    monkeypatch.setattr(Message, "__getattribute__", counted)
    for session in (_growing(50), _growing(200)):
        analyse(session)
    assert 0 < reads[200] < 5 * reads[50]


def test_shared_lists_of_one_window_share_their_items():
    list_builder = SharedListBuilder()
    shared_lists = [list_builder.shared_list(["prompt", *range(step, step + 100)]) for step in range(500)]
    assert list_builder.stored_items == 600
    assert shared_lists[-1] == SharedList.of(["prompt", *range(499, 599)])
