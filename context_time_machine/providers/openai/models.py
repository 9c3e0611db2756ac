"""What OpenAI's own models take."""

import re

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
_OPENAI_REASONER = r"o\d|gpt-[5-9]|codex"


def longest_reply(model: str) -> int | None:
    return next((tokens for name, tokens in _LONGEST if re.match(name, _bare(model))), None)


def is_openai_reasoner(model: str) -> bool:
    return bool(re.match(_OPENAI_REASONER, _bare(model)))


def _bare(model: str) -> str:
    return model.lower().rpartition("/")[2].removeprefix("ft:")
