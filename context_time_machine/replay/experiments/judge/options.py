"""Which model judges, and where it lives."""

from dataclasses import dataclass, fields
from typing import Any

from context_time_machine.common.errors import BadInput
from context_time_machine.replay.destination import without_credentials, without_login

# With less, the instructions and the answer leave no room for the run.
SMALLEST_WINDOW = 1024


@dataclass(frozen=True, kw_only=True)
class JudgeOptions:
    """`model` is `--judge`, and the others are `--judge-provider` and so on."""

    model: str
    provider: str | None = None
    base_url: str | None = None
    api_key_env: str | None = None
    window: int | None = None

    def __post_init__(self) -> None:
        for name in ("model", "provider", "base_url", "api_key_env"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, str) and value.strip() and value.isprintable()):
                raise BadInput(f"{_flag(name)} needs some text on one line")
        if self.window is not None and (type(self.window) is not int or self.window < SMALLEST_WINDOW):
            raise BadInput(f"--judge-window must be {SMALLEST_WINDOW:,} tokens or more, not {self.window!r}")

    @classmethod
    def among(cls, keywords: dict[str, Any]) -> "JudgeOptions | None":
        given = {
            name: keywords[word] for word, name in JUDGE_KEYWORDS.items() if keywords.get(word) is not None
        }
        if given and "model" not in given:
            raise BadInput(
                "a setting of the judge is given, but no judge", hint="name one with --judge MODEL"
            )
        return cls(**given) if given else None

    @property
    def keywords(self) -> dict[str, Any]:
        return {word: getattr(self, name) for word, name in JUDGE_KEYWORDS.items()}

    @property
    def flags(self) -> list[str]:
        """As they may be printed."""
        shown = vars(self) | {"base_url": self.base_url and without_credentials(without_login(self.base_url))}
        return [word for name, value in shown.items() if value for word in (_flag(name), str(value))]


def _keyword(name: str) -> str:
    return "judge" if name == "model" else f"judge_{name}"


def _flag(name: str) -> str:
    return f"--{_keyword(name).replace('_', '-')}"


JUDGE_KEYWORDS = {_keyword(field.name): field.name for field in fields(JudgeOptions)}
