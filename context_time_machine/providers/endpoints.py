"""Which HTTP requests can be recorded as calls to a provider. The host never decides: any can be one."""

import re
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import quote, unquote, urlsplit


@dataclass(frozen=True, slots=True)
class Endpoint:
    api: str | None
    # Whether the call generates a reply, and so is a step.
    generates: bool = False
    # Unless a provider's SDK sent the request, its body must hold one of these. Other services have
    # paths such as /messages too.
    evidence: tuple[bytes, ...] = ()
    # The id of the background reply that this call fetches.
    fetches: str | None = None


_MODEL = (b'"model"',)
_GENERATING = (
    (r"/chat/completions$", Endpoint("chat", True)),
    (r"/completions$", Endpoint("chat", True, (b'"prompt"',))),
    (r"/responses$", Endpoint("responses", True, (b'"model"', b'"input"'))),
    (r"/messages$", Endpoint("anthropic", True, (b'"max_tokens"', *_MODEL))),
    (r"/model/.+/invoke(-with-response-stream)?$", Endpoint("anthropic", True, (b'"anthropic_version"',))),
    (r"(?<!count-tokens):(streamR|r)awPredict$", Endpoint("anthropic", True, (b'"anthropic_version"',))),
)
CONVERSATION_PATH = re.compile(r"/conversations(?:/([^/?]+)(/items)?(/[^/?]+)?)?/?(?:\?|$)")
_FETCH = re.compile(r"/responses/(resp_[^/]+)$")
_SUPPORTING = re.compile(
    r"/(embeddings|moderations|messages/count_tokens|responses/(compact|input_tokens|resp_.+)"
    r"|v1/conversations(/conv_.+)?)$"
)
# These carry credentials or telemetry, not the agent's work.
_NEVER = re.compile(r"/(oauth2?|token|\w*api_keys|client_secrets|realtime/\w*sessions|traces/ingest)(/|$)")
# The Agents SDK's traces, and the tables that litellm downloads and has copies of.
_TELEMETRY = re.compile(r"/traces/ingest|/BerriAI/litellm/|/model_prices_and_context_window\.json")
_MODEL_IN_PATH = re.compile(r"/deployments/([^/]+)/|/model/(.+)/invoke|/models/([^/:]+):")


@lru_cache(maxsize=256)
def classify(method: str, url: str, from_sdk: bool) -> Endpoint | None:
    path = unquote(urlsplit(url).path).rstrip("/")
    if method == "POST":
        for pattern, endpoint in _GENERATING:
            if re.search(pattern, path):
                return endpoint
    if method == "GET" and (fetch := _FETCH.search(path)):
        return Endpoint("responses", fetches=fetch[1])
    if _SUPPORTING.search(path) or (from_sdk and not _NEVER.search(path)):
        return Endpoint(None)
    return None


def confirm(endpoint: Endpoint, body: bytes, from_sdk: bool) -> Endpoint | None:
    """Check a path's verdict against the body."""
    if endpoint.api == "anthropic" and b'"messages"' not in body:
        return Endpoint(None) if from_sdk else None
    return (
        endpoint
        if from_sdk or not endpoint.evidence or any(map(body.__contains__, endpoint.evidence))
        else None
    )


def is_sdk_request(headers: dict[bytes, bytes]) -> bool:
    """`headers` has lower-case names."""
    agent = headers.get(b"user-agent", b"")
    return b"OpenAI" in agent or b"Anthropic" in agent or b"anthropic-version" in headers


def is_same_operation(url: str, other: str) -> bool:
    """Whether two paths end alike, as a provider's does and that of a gateway in front of it."""
    first, second = (path_and_query(each)[0].rstrip("/").rpartition("/")[2] for each in (url, other))
    return first == second


def path_and_query(url: str) -> tuple[str, str]:
    """Also of a recorded URL, whose host `urlsplit` would refuse if it held a mask."""
    path, _, query = re.sub(r"^\w+://[^/?]*", "", url).partition("?")
    return path, query


def is_telemetry(url: str) -> bool:
    """Whether a library makes this request for itself, and does without it."""
    return bool(_TELEMETRY.search(url))


def is_bedrock(url: str) -> bool:
    return bool(re.search(r"/model/.+/invoke", url))


def with_model_in_url(url: str, model: str) -> str | None:
    match = _MODEL_IN_PATH.search(url)
    if match is None:
        return None
    start, end = match.span(match.lastindex or 0)
    return url[:start] + quote(model, safe=":@") + url[end:]


def model_in_url(url: str) -> str | None:
    """Azure, Bedrock and Vertex name the model in the path."""
    match = _MODEL_IN_PATH.search(url)
    return unquote(match[match.lastindex or 0]) if match else None
