"""Whether a request asks a model for something, in any API and from any client.

`endpoints` says which requests can be recorded. This is asked about the others, which a recording must own
up to and a rerun must refuse. The host never decides, since a model may be on loopback or behind a gateway.
"""

import re
import zlib
from typing import Any
from urllib.parse import unquote

from context_time_machine.common import jsonio
from context_time_machine.common.jsonio import Json
from context_time_machine.providers.endpoints import path_and_query
from context_time_machine.providers.shapes import as_dict, as_list

LARGEST_BODY = 64 << 20

_OPENAI, _ANTHROPIC = (
    "OpenAI's API from a client other than httpx",
    "Anthropic's API from a client other than httpx",
)
_BEDROCK_AGENTS, _VERTEX, _OLLAMA = "Bedrock's agents", "Vertex's own API", "Ollama's own API"
_EMBEDDING, _MEDIA = "an embedding or ranking API", "an image, speech or video API"
_OTHER = "a model API of an unknown kind"

# How a path ends, its API, and fields of which the body must have one if other services use that path too.
# The patterns are not compiled here, since most recordings never ask.
_PATHS = tuple(
    (f"(?:{ending})$", api, frozenset(fields.split()))
    for ending, api, fields in (
        (r"/model/.+/converse(-stream)?", "Bedrock's Converse API", ""),
        (r"/model/.+/invoke(-with-\w+-stream)?", "Bedrock's InvokeModel API", ""),
        (r"/async-invoke", "Bedrock's InvokeModel API", "modelId"),
        (r"/guardrail/.+/version/.+/apply|/guardrail-checks/invoke", "Bedrock's guardrails", ""),
        (r"/agentAliases/.+/sessions/.+/text|/retrieveAndGenerate(Stream)?", _BEDROCK_AGENTS, ""),
        (r"/agenticRetrieveStream|/runtimes/.+/invocations|/harnesses/invoke", _BEDROCK_AGENTS, ""),
        (r"/agents/[^/]+", _BEDROCK_AGENTS, "foundationModel"),
        (r"/flows/[^/]+/aliases/[^/]+(/executions)?", _BEDROCK_AGENTS, "inputs"),
        (r"/optimize-prompt|/generateQuery", _BEDROCK_AGENTS, "targetModelId queryGenerationInput"),
        (r"/endpoints/[^/]+/(async-)?invocations(-response-stream)?", "a SageMaker endpoint", ""),
        (r":(streamG|batchG|g)enerate(Content|Text|Message|Answer)", "Gemini's own API", ""),
        (r":(embed|batchEmbed|asyncBatchEmbed)(Contents?|Text)", "Gemini's own API", ""),
        (r"/interactions", "Gemini's own API", "model agent"),
        (r"/(models|endpoints)/[^/]+:\w*[pP]redict\w*", _VERTEX, ""),
        (r"/reasoningEngines/[^/]+:(streamQ|q)uery", _VERTEX, ""),
        (r"/api/(chat|generate|embed|embeddings)", _OLLAMA, "model"),
        (r"/v[12]/(chat|generate|summarize|classify)", "Cohere's own API", "model chat_history preamble"),
        (r"/v1/(chat|generate)", "Cohere's own API", "message prompt"),
        (r"/(fim|agents)/completions", "Mistral's own API", ""),
        (r"/v1/(conversations(/[^/]+)?|ocr)", "Mistral's own API", "inputs document"),
        (r"/chat/completions|/(engines|deployments)/[^/]+/(completions|embeddings)", _OPENAI, ""),
        (r"/completions", _OPENAI, "prompt"),
        (r"/responses(/compact)?|/moderations", _OPENAI, "model input"),
        (r"/threads(/[^/]+)?/runs(/[^/]+/submit_tool_outputs)?", _OPENAI, "assistant_id tool_outputs"),
        (r"/v1/batches", _OPENAI, "input_file_id"),
        (r"/messages", _ANTHROPIC, "model max_tokens"),
        (r"/messages/batches", _ANTHROPIC, "requests"),
        (r"/embed(dings?)?", _EMBEDDING, "model input inputs texts content"),
        (r"/rerank(ing)?", _EMBEDDING, "documents texts rerankingConfiguration"),
        (r"/images/(generations|edits|variations)|/audio/(speech|transcriptions|translations)", _MEDIA, ""),
        (r"/ai/run/.+", "Cloudflare's Workers AI", ""),
        (r"/score", "an Azure Machine Learning endpoint", "input_data"),
        (r"/runsync|/v2/[^/]+/run", "a RunPod endpoint", "input"),
        # llama.cpp, vLLM, Hugging Face's servers and Replicate.
        (r"/(completion|infill|generate|generate_stream)", _OTHER, "prompt inputs input_prefix text_input"),
        (r"/models/[^/]+(/[^/]+)?(/pipeline/[^/]+)?|/pipeline/[^/]+/.+", _OTHER, "inputs"),
        (r"/v1(/(models|deployments)/.+)?/predictions", _OTHER, "input"),
    )
)
# These are sent a model's request, and run no model.
_COUNTING = re.compile(r"(count[_-]?tokens(:rawPredict)?|/input_tokens|/(de)?tokenize)$", re.IGNORECASE)
_MODEL_SOCKET = re.compile(
    r"/(responses|realtime(/translations)?|v\d+/live|live/sessions(/.+)?)$|BidiGenerate"
    r"|-bidirectional-stream$|/runtimes/.+/ws$"
)
# Google's SDKs for Gemini and Vertex, Triton and KServe, TensorFlow Serving, and xAI.
_MODEL_PROCEDURE = re.compile(
    r"(Prediction|Generative|Text|Discuss)Service/(?!Count|GetModel)|ReasoningEngineExecutionService/"
    r"|/Model(Stream)?Infer$|^/xai_api\.(Chat|Sample|Embedder|Image)/"
)

_MODEL_FIELDS = frozenset({"model", "modelId", "model_id", "anthropic_version"})
_SETTINGS = frozenset(
    {"max_tokens", "max_new_tokens", "max_output_tokens", "max_tokens_to_sample", "max_gen_len", "n_predict"}
    | {"maxTokens", "temperature", "top_p", "sampling_params", "inferenceConfig", "textGenerationConfig"}
)
_PROMPT_FIELDS = frozenset({"prompt", "input", "inputs", "inputText", "texts", "chat_history"})
# A body with one of these reports a call, as to a log, and does not make one.
_REPLY_FIELDS = frozenset({"choices", "completion", "output", "outputs", "response", "usage"})
# A body that has a prompt and only these beside it asks for nothing else.
_BESIDE_A_PROMPT = frozenset({"parameters", "options", "stream"})
_OBJECT = re.compile(rb"\s*\{")
GZIP = b"\x1f\x8b"


def model_api(method: str, url: str, body: bytes | None) -> str | None:
    """The name of the API that a request calls, if it calls a model. `body` is None if it cannot be read."""
    path = _path_of(url)
    if method.upper() != "POST" or _COUNTING.search(path):
        return None
    fields = None if body is None else _fields_of(body)
    for ending, api, evidence in _PATHS:
        if re.search(ending, path) and (fields is None or not evidence or not evidence.isdisjoint(fields)):
            return api
    return _OTHER if fields and _is_model_request(fields) else None


def is_model_socket(url: str) -> bool:
    """Whether a WebSocket to this URL, or path, talks to a model."""
    return bool(_MODEL_SOCKET.search(_path_of(url)))


def is_model_procedure(name: str) -> bool:
    """Whether a gRPC method, as in `/package.Service/Method`, runs a model."""
    return bool(_MODEL_PROCEDURE.search(name))


def _path_of(url: str) -> str:
    return unquote(path_and_query(url)[0]).rstrip("/")


def _fields_of(body: bytes) -> Json:
    try:
        if body.startswith(GZIP):
            body = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(body, LARGEST_BODY)
        return as_dict(jsonio.loads_fast(body)) if _OBJECT.match(body) else {}
    except (ValueError, RecursionError, zlib.error):
        return {}


def _is_model_request(fields: Json) -> bool:
    """Traces and queues carry such requests inside their own, so only a server's own wrapper is opened."""
    if not _REPLY_FIELDS.isdisjoint(fields):
        return False
    for name in ("prompt", "inputs", "input"):
        if fields.keys() - _BESIDE_A_PROMPT == {name}:
            if isinstance(inner := fields[name], dict):
                return _is_model_request(inner)
            return name != "input" or _has_settings(fields)
    names_a_model = not _MODEL_FIELDS.isdisjoint(fields)
    has_settings = _has_settings(fields)
    if "parts" in _last_item(fields.get("contents")):
        return True
    if role := _last_item(fields.get("messages")).get("role"):
        # A bare conversation that ends in a reply is being saved.
        return names_a_model or has_settings or role != "assistant"
    return not _PROMPT_FIELDS.isdisjoint(fields) and (names_a_model or has_settings)


def _has_settings(fields: Json) -> bool:
    return not _SETTINGS.isdisjoint([*fields, *as_dict(fields.get("parameters"))])


def _last_item(value: Any) -> Json:
    return as_dict(items[-1] if (items := as_list(value)) else value)
