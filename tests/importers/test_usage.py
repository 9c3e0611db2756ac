"""However a log spells a call's counts, they come to the same bill."""

import json
import random

import pytest

import context_time_machine as tm
from context_time_machine.importers.translation.usage import (
    billed_as,
    in_passes,
    read_counts,
    read_langfuse_counts,
    usage_fields,
    usage_in,
)
from context_time_machine.providers.neutral import Usage
from tests.support.billing import listed_cost, one_pass


def spellings(fresh, read, written, shown, thought):
    given, made = fresh + read + written, shown + thought
    whole, total = {"input_tokens": given, "output_tokens": made}, given + made
    return {
        "LangChain": read_counts(
            whole
            | {
                "input_token_details": {
                    "cache_read": read,
                    "cache_creation": 0,
                    "ephemeral_5m_input_tokens": written,
                },
                "output_token_details": {"reasoning": thought},
            }
        ),
        "OTel": read_counts(
            whole
            | {"cache_read.input_tokens": read, "cache_write.input_tokens": str(written)}
            | {"reasoning.output_tokens": thought}
        ),
        "OpenInference": read_counts(
            {"prompt": given, "completion": made, "total": total, "completion_details.reasoning": thought}
            | {"prompt_details.cache_read": read, "prompt_details.cache_write": written}
        ),
        "Codex": read_counts(
            whole
            | {
                "cached_input_tokens": read,
                "cache_write_input_tokens": written,
                "reasoning_output_tokens": thought,
            }
        ),
        "apart, by its total": read_counts(
            {"input": fresh, "output": shown, "reasoning": thought, "total": total}
            | {"cache": {"read": read, "write": written}}
        ),
        "apart, as known": read_counts(
            {"inputTokens": fresh, "outputTokens": made, "reasoningTokens": thought}
            | {"cacheReadInputTokens": read, "cacheWriteInputTokens": written},
            cache_is_apart=True,
        ),
        "LiteLLM": usage_in(
            {
                "usage": {"prompt_tokens": given, "completion_tokens": made, "reasoning_tokens": thought}
                | {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
            }
        ),
        "Langfuse": read_langfuse_counts(
            {"input": fresh, "output": shown, "output_reasoning": thought, "total": total}
            | {
                "input_cached_tokens": read,
                "cache_read_input_tokens": read,
                "input_cache_creation_5m": written,
            }
        ),
    }


def test_every_spelling_gives_the_same_counts():
    seeded = random.Random(21)
    for _ in range(200):
        fresh, shown = seeded.randint(1, 9000), seeded.randint(1, 900)
        read, written, thought = (seeded.choice([0, seeded.randint(1, 9000)]) for _ in range(3))
        found = spellings(fresh, read, written, shown, thought)
        assert found == dict.fromkeys(
            found, Usage(fresh + read + written, shown + thought, read, written, thought)
        )


def test_cache_reads_are_not_counted_twice_where_only_the_writes_are_apart():
    counts = {"prompt_tokens": 3006, "completion_tokens": 10, "total_tokens": 3016}
    counts |= {"cache_read_input_tokens": 3000, "cache_creation_input_tokens": 200}
    assert usage_in({"usage": counts}) == Usage(3206, 10, 3000, 200)


def test_gemini_counts_its_thoughts_and_its_tools_apart():
    counts = {"promptTokenCount": 900, "candidatesTokenCount": 50, "thoughtsTokenCount": 20}
    counts |= {"cachedContentTokenCount": 400, "toolUsePromptTokenCount": 100}
    counts["promptTokensDetails"] = [{"modality": "AUDIO", "tokenCount": 300}]
    usage = usage_in({"usageMetadata": counts})
    assert usage == Usage(1000, 70, 400, 0, 20)
    assert usage_fields(usage)["bill"]["passes"][0]["counts"]["input_audio_tokens"] == 300


@pytest.mark.parametrize(("tier", "left"), [("flex", 0), ("priority", 1000)])
def test_langchains_names_tell_the_tier(tier, left):
    details = {tier: 100, f"{tier}_cache_read": 900}
    as_logged = read_counts({"input_tokens": 1000, "output_tokens": 10, "input_token_details": details})
    in_langfuse = read_langfuse_counts(
        {"input": left, "output": left // 100, "total": 1010, f"output_{tier}": 10}
        | {f"input_{name}": count for name, count in details.items()}
    )
    for usage in (as_logged, in_langfuse):
        assert (usage, usage_fields(usage)["bill"]["terms"]) == (Usage(1000, 10, 900), {"service_tier": tier})


def test_plain_counts_need_no_bill_and_passes_keep_their_models():
    first, second = (read_counts({"input": size, "output": 5}) for size in (100, 30))
    assert usage_fields(billed_as(first, provider=None)).keys() == {"usage"}
    both = in_passes([("large", first), (None, second)])
    assert both == Usage(30, 10)
    assert [one["model"] for one in usage_fields(both)["bill"]["passes"]] == ["large", None]


def test_an_import_is_priced_as_its_recording_would_be(tmp_path):
    passes = [one_pass("message", None, 1000, 10), one_pass("advisor_message", "claude-fable-5", 1000, 500)]
    usage = {"input_tokens": 1000, "output_tokens": 10, "speed": "fast", "iterations": passes}
    reply = {"role": "assistant", "content": "Hello", "model": "claude-opus-5-5", "usage": usage}
    file = tmp_path / "chat.json"
    file.write_text(
        json.dumps({"model": "claude-opus-5-5", "messages": [{"role": "user", "content": "Hi"}, reply]})
    )
    own = listed_cost("claude-opus-5-5", {"speed": "fast"}, input_tokens=1000, output_tokens=10)
    advice = listed_cost("claude-fable-5", input_tokens=1000, output_tokens=500)
    assert tm.TokenAnalyzer().analyze_session(tm.load(file)).total_cost == pytest.approx(own + advice)
