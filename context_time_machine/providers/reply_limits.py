"""How long a reply may be: what a request allows, and how to allow less."""

import re
from urllib.parse import urlsplit

from context_time_machine.common.jsonio import Json
from context_time_machine.providers.family import Family
from context_time_machine.providers.shapes import as_count, as_dict, field_at, with_field

# The Responses API takes no lower limit.
_SHORTEST = 16
# OpenAI refuses a limit above these.
_LONGEST = (
    (r"gpt-4o-2024-05-13|gpt-4-(turbo|\d+-preview)|gpt-3\.5", 4096),
    (r"(chat)?gpt-4o|gpt-5[\d.]*-chat", 16_384),
    (r"gpt-4\.1", 32_768),
    (r"o1-mini", 65_536),
    (r"o[134](-|$)", 100_000),
    (r"gpt-5-pro", 272_000),
    (r"gpt-[56]", 128_000),
)
_OPENAI_REASONER = re.compile(r"o\d|gpt-[5-9]|codex")
_OTHER_REASONER = re.compile(r"gemini|grok|claude")
_REASONING_FIELDS = ("reasoning", "reasoning_effort", "thinking")


def own_limit(family: Family, request: Json) -> int | None:
    """For each choice, reasoning included. Of two limits, a server may heed either."""
    return max((as_count(field_at(request, field)) for field in family.limit_fields), default=0) or None


def lowest_limit(request: Json) -> int:
    """A limit must be above the thinking budget. A smaller budget would be another experiment."""
    budgets = (
        as_dict(request.get("thinking")).get("budget_tokens"),
        as_dict(request.get("reasoning")).get("max_tokens"),
    )
    return max(_SHORTEST, *(as_count(budget) + 1 for budget in budgets))


def choice_count(request: Json) -> int:
    prompts = request.get("prompt")
    each = max(1, as_count(request.get("n")), as_count(request.get("best_of")))
    return each * (len(prompts) if isinstance(prompts, list) and prompts else 1)


def longest_reply(model: str) -> int | None:
    return next((tokens for name, tokens in _LONGEST if re.match(name, _bare(model))), None)


def is_at_openai(url: str) -> bool:
    return (urlsplit(url).hostname or "").endswith(("api.openai.com", ".openai.azure.com"))


def is_openai_reasoner(model: str) -> bool:
    return bool(_OPENAI_REASONER.match(_bare(model)))


def limited_to(family: Family, request: Json, tokens: int, field: str) -> Json:
    """The top-level fields to change. `field` is for a request that has no limit of its own."""
    own = {name: as_count(field_at(request, name)) for name in family.limit_fields}
    limits = {name: min(limit, tokens) for name, limit in own.items() if limit} or {field: tokens}
    for name, limit in limits.items():
        request = with_field(request, name, limit)
    return {top: request[top] for top in (name.partition(".")[0] for name in limits)}


def may_reason_unseen(model: str, request: Json) -> bool:
    """Whether a reply may be billed for more tokens than it shows."""
    is_reasoner = is_openai_reasoner(model) or _OTHER_REASONER.search(model.lower())
    return bool(is_reasoner or any(map(request.get, _REASONING_FIELDS)))


def acceptable_limit(refusal: str, field: str, tokens: int) -> tuple[str, int] | None:
    """What to try after a server has refused that limit. None if its refusal is about something else."""
    if field == "max_tokens" and re.search(r"\buse .?max_completion_tokens", refusal, re.IGNORECASE):
        return "max_completion_tokens", tokens
    if not re.search(rf"max\w*_tokens|\b{tokens}\b", refusal, re.IGNORECASE) or tokens <= 1024:
        return None
    named = [number for number in map(int, re.findall(r"\b\d{4,7}\b", refusal)) if number < tokens]
    return field, max(named, default=tokens // 4)


def _bare(model: str) -> str:
    return model.lower().rpartition("/")[2].removeprefix("ft:")
