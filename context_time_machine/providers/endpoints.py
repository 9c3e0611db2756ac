"""Which HTTP requests can be recorded as calls to a provider. The host never decides: any can be one."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from urllib.parse import quote, unquote, urlsplit

from context_time_machine.providers import FAMILIES
from context_time_machine.providers.family import Endpoint, Family
from context_time_machine.providers.framing.aws_events import AWS_EVENTS
from context_time_machine.providers.framing.sse import SSE, Framing
from context_time_machine.providers.responses.stream import ResponsesAssembler
from context_time_machine.providers.server_state import StoreCall
from context_time_machine.providers.streams.assembly import Assembler
from context_time_machine.providers.vendor import Vendor

# Calls that cost money, though not by their tokens.
_OTHERWISE_BILLED = r"/(audio/\w+|images/\w+|videos|batches)/?$"
# These carry credentials or telemetry, not the agent's work.
_NEVER = re.compile(r"/(oauth2?|token|\w*api_keys|client_secrets|realtime/\w*sessions|traces/ingest)(/|$)")
# The Agents SDK's traces, and the tables that litellm downloads and has copies of.
_TELEMETRY = re.compile(r"/traces/ingest|/BerriAI/litellm/|/model_prices_and_context_window\.json")


@lru_cache(maxsize=256)
def classify(method: str, url: str, from_sdk: bool) -> Endpoint | None:
    path = unquote(urlsplit(url).path).rstrip("/")
    for family in FAMILIES.values():
        if endpoint := family.endpoint(method, path):
            return endpoint
    patterns = filter(None, (family.supporting_paths for family in FAMILIES.values()))
    if any(re.search(f"(?:{pattern})$", path) for pattern in patterns) or (
        from_sdk and not _NEVER.search(path)
    ):
        return Endpoint(None)
    return None


def confirm(endpoint: Endpoint, body: bytes, from_sdk: bool) -> Endpoint | None:
    """Check a path's verdict against the body."""
    if endpoint.requires not in body:
        return Endpoint(None) if from_sdk else None
    is_evident = from_sdk or not endpoint.evidence or any(map(body.__contains__, endpoint.evidence))
    return endpoint if is_evident else None


def sdk_vendor(headers: Mapping[bytes, bytes]) -> Vendor | None:
    """Whose SDK sent a request. `headers` has lower-case names."""
    vendors = (family.vendor for family in FAMILIES.values())
    return next((vendor for vendor in vendors if vendor.is_sdk_request(headers)), None)


def is_signed(headers: Mapping[bytes, bytes]) -> bool:
    """Whether any change to the request would break its signature."""
    return headers.get(b"authorization", b"").startswith(b"AWS4")


def is_cloud_credential(variable: str) -> bool:
    """Whether a variable holds what a cloud's other services take too, and so is more than a model's key."""
    return variable.startswith("AWS_")


def is_free(path: str) -> bool:
    """Of a POST that generates nothing."""
    return any(re.search(family.free_paths, path) for family in FAMILIES.values() if family.free_paths)


def is_billed_by_tokens(path: str) -> bool:
    """Of a POST that generates nothing."""
    patterns = filter(None, (family.token_billed_paths for family in FAMILIES.values()))
    return any(re.search(pattern, path) for pattern in patterns)


def generates_no_tokens(url: str) -> bool:
    return "/embeddings" in url


def billed_operation(url: str) -> str | None:
    """The end of the path, if a POST to it costs money without being a step."""
    patterns = filter(None, [_OTHERWISE_BILLED, *(family.token_billed_paths for family in FAMILIES.values())])
    found = re.search("|".join(patterns), path_and_query(url)[0])
    return found[0].rstrip("/") if found else None


def text_headers(headers: Mapping[bytes, bytes]) -> dict[str, str]:
    return {name.decode("latin-1"): value.decode("latin-1") for name, value in headers.items()}


def store_call(method: str, url: str) -> tuple[Family, StoreCall] | None:
    """What a call does to the history that a server holds, and whose server that is."""
    for family in FAMILIES.values():
        if call := family.server_state.store_call(method, url):
            return family, call
    return None


def framing_of(content_type: str, api: str | None) -> Framing | None:
    """None unless the reply is a stream."""
    for framing in (SSE, AWS_EVENTS, *([FAMILIES[api].framing] if api else [])):
        if content_type.startswith(framing.content_types):
            return framing
    return None


def assembler_for(api: str | None) -> Callable[[], Assembler]:
    """A stream that is no family's is still masked, by the assembler that joins any event's `delta`."""
    return FAMILIES[api].assembler if api else ResponsesAssembler


def is_same_operation(url: str, other: str) -> bool:
    """Whether two paths end alike, as a provider's does and that of a gateway in front of it."""
    first, second = (path_and_query(one)[0].rstrip("/").rpartition("/")[2] for one in (url, other))
    return first == second


def path_and_query(url: str) -> tuple[str, str]:
    """Also of a recorded URL, whose host `urlsplit` would refuse if it held a mask."""
    path, _, query = re.sub(r"^\w+://[^/?]*", "", url).partition("?")
    return path, query


def base_url_of(url: str) -> str | None:
    """None for a cloud whose URLs do not end as its API family's do."""
    bare = url.partition("?")[0]
    endings = (_after_base_url(family, bare) for family in FAMILIES.values())
    return next((bare.removesuffix(ending) for ending in endings if ending), None)


def rebased(url: str, base_url: str) -> str:
    """A provider's URL at another server."""
    bare = url.partition("?")[0]
    query, after_version = url[len(bare) :], re.sub(r"^.*/v1(?=/)", "", urlsplit(bare).path)
    for family in FAMILIES.values():
        is_supporting = family.supporting_paths and re.search(f"(?:{family.supporting_paths})/?$", bare)
        if tail := _after_base_url(family, bare) or (is_supporting and after_version):
            return family.url_at(base_url, tail) + query
    return base_url.rstrip("/") + after_version + query


def _after_base_url(family: Family, bare_url: str) -> str | None:
    ending = re.search(f"(?:{family.after_base_url or re.escape(family.path)})/?$", bare_url)
    return ending[0] if ending else None


def is_telemetry(url: str) -> bool:
    """Whether a library makes this request for itself, and does without it."""
    return bool(_TELEMETRY.search(url))


def signing_variables(url: str) -> tuple[str, ...]:
    """The variables that hold the credentials, if a cloud's client signs requests to this URL."""
    return next(filter(None, (family.signing_variables(url) for family in FAMILIES.values())), ())


def with_model_in_url(url: str, model: str) -> str | None:
    match = _model_in_path(url)
    if match is None:
        return None
    start, end = match.span(match.lastindex or 0)
    return url[:start] + quote(model, safe=":@") + url[end:]


def is_deployment(url: str) -> bool:
    """Whether the request names the model by whatever its owner called it, as on Azure."""
    return "/deployments/" in url or ".azure." in url


def model_in_url(url: str) -> str | None:
    """Azure, Bedrock and Vertex name the model in the path."""
    match = _model_in_path(url)
    return unquote(match[match.lastindex or 0]) if match else None


def _model_in_path(url: str) -> re.Match[str] | None:
    patterns = dict.fromkeys(family.model_in_path for family in FAMILIES.values())
    return re.search("|".join(filter(None, patterns)), url)
