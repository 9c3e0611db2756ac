import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from context_time_machine.providers.model_calls import is_model_socket, model_api

ASKED = [{"role": "user", "content": "Hi"}]
ANSWERED = [*ASKED, {"role": "assistant", "content": "Hello"}]
VERTEX = "/v1/projects/p/locations/l"


def api_of(path, body, method="POST"):
    return model_api(method, f"https://any.test{path}", json.dumps(body).encode())


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("/model/arn%3Aaws%3Abedrock%2Fm/converse-stream", {}, "Converse"),
        ("/model/amazon.titan/invoke", {"inputText": "Hi"}, "InvokeModel"),
        ("/agents/s1", {"foundationModel": "m"}, "agents"),
        ("/endpoints/llm/invocations-response-stream", "a,b", "SageMaker"),
        ("/v1beta/models/gemini:streamGenerateContent?alt=sse", {}, "Gemini"),
        ("/v1beta/models/gemini:batchEmbedContents", {}, "Gemini"),
        ("/v1internal:generateContent", {}, "Gemini"),
        (f"{VERTEX}/publishers/google/models/imagen:predict", {}, "Vertex"),
        (f"{VERTEX}/publishers/anthropic/models/claude:streamRawPredict", {}, "Vertex"),
        ("/api/generate", {"model": "llama", "prompt": "Hi"}, "Ollama"),
        ("/api/embed", {"model": "llama", "input": "Hi"}, "Ollama"),
        ("/v2/chat", {"model": "command", "messages": ASKED}, "Cohere"),
        ("/v1/chat", {"message": "Hi"}, "Cohere"),
        ("/v2/rerank", {"query": "q", "documents": []}, "ranking"),
        ("/v1/fim/completions", {}, "Mistral"),
        ("/v1/chat/completions/", {}, "OpenAI"),
        ("/v1/completions", {"prompt": "Hi"}, "OpenAI"),
        ("/v1/responses", {"model": "m", "input": "Hi"}, "OpenAI"),
        ("/v1/messages", {"model": "m", "messages": ASKED}, "Anthropic"),
        ("/v1/embeddings", {"input": "Hi"}, "embedding"),
        ("/v1/audio/transcriptions", "a form", "speech"),
        ("/completion", {"prompt": "Hi"}, "unknown"),
        ("/models/org/name", {"inputs": "Hi"}, "unknown"),
        ("/gateway", {"model": "m", "messages": ANSWERED}, "unknown"),
        ("/gateway", {"messages": ASKED}, "unknown"),
        ("/gateway", {"contents": [{"parts": [{"text": "Hi"}]}]}, "unknown"),
        ("/", {"inputs": "Hi", "parameters": {"max_new_tokens": 5}}, "unknown"),
        ("/run", {"model": "m", "prompt": "Hi"}, "unknown"),
        ("/accounts/1/ai/run/@cf/meta/llama", {"prompt": "Hi"}, "Cloudflare"),
        ("/v2/abc/runsync", {"input": {"text": "Hi"}}, "RunPod"),
        ("/score", {"input_data": {"input_string": ["Hi"]}}, "Azure"),
        ("/", {"inputs": "Hi"}, "unknown"),
        ("/ask", {"prompt": "Hi", "stream": True}, "unknown"),
        ("/jobs", {"input": {"messages": ASKED}}, "unknown"),
    ],
)
def test_a_model_call_is_named(path, body, named):
    assert named in api_of(path, body)
    assert api_of(path, body, "GET") is None


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/channels/1/messages", {"content": "Hi"}),
        ("/v2/bot/message/push", {"to": "U1", "messages": [{"type": "text", "text": "Hi"}]}),
        ("/surveys/1/responses", {"answer": 4}),
        ("/tasks/1/completions", {"done": True}),
        ("/api/chat", {"room": 1, "text": "Hi"}),
        ("/agents/7", {"name": "Ann"}),
        ("/score", {"player": "Ann", "points": 3}),
        ("/prompts", {"name": "greeting", "prompt": "Hi"}),
        ("/convert", {"input": "3 miles"}),
        ("/workflows/1/dispatches", {"inputs": {"branch": "main"}}),
        ("/cars", {"model": "Civic", "year": 2020}),
        ("/readings", {"model": "TH-1", "temperature": 21.5}),
        ("/transcripts", {"messages": ANSWERED}),
        ("/log", {"model": "m", "messages": ASKED, "response": "Hello"}),
        ("/api/public/ingestion", {"batch": [{"body": {"model": "m", "messages": ASKED}}]}),
        ("/v1/messages/count_tokens", {"model": "m", "messages": ASKED}),
        ("/v1beta/models/gemini:countTokens", {"contents": [{"parts": []}]}),
    ],
)
def test_ordinary_http_is_no_model_call(path, body):
    assert api_of(path, body) is None


def test_a_compressed_body_is_read_and_an_unreadable_one_leaves_it_to_the_path():
    assert model_api("POST", "/run", gzip.compress(json.dumps({"messages": ASKED}).encode()))
    assert model_api("POST", "/v1/messages", None)
    assert model_api("POST", "/upload", None) is None


def test_only_a_models_websocket_is_one():
    live = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"
    assert all(map(is_model_socket, ["/v1/realtime?model=m", "wss://any.test/v1/responses", live]))
    assert not any(map(is_model_socket, ["/live/websocket", "/realtime/v1/websocket", "/prices"]))


_NAMES = st.sampled_from(["messages", "contents", "parameters", "role", "parts", "model", "input"])
_JSON = st.recursive(
    st.none() | st.text(max_size=3), lambda inner: st.lists(inner) | st.dictionaries(_NAMES, inner)
)


@given(st.text(), st.binary() | _JSON.map(lambda value: json.dumps(value).encode()))
def test_any_request_gets_a_verdict_that_compression_does_not_change(url, body):
    assert model_api("POST", url, gzip.compress(body)) == model_api("POST", url, body)
