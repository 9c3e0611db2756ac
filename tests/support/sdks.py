"""One way to call each of the three APIs through its real SDK, whichever version is installed."""

import importlib

APIS = ["chat", "responses", "anthropic"]
KEY = "sk-test-0123456789abcdefKEY"
GREETING = "Hello there, world"


def sdk_of(api):
    """Imported on demand: each takes over a second, and most of the tests' programs need only one."""
    return importlib.import_module("anthropic" if api == "anthropic" else "openai")


def http_library(api):
    """httpx or httpx2, whichever this version of the SDK is built on."""
    client = next(base for base in sdk_of(api).DefaultHttpxClient.__mro__ if base.__name__ == "Client")
    return importlib.import_module(client.__module__.partition(".")[0])


def client(api, provider, *, is_async=False, **options):
    name = f"{'Async' if is_async else ''}{'Anthropic' if api == 'anthropic' else 'OpenAI'}"
    base_url = provider.url if api == "anthropic" else f"{provider.url}/v1"
    return getattr(sdk_of(api), name)(**{"base_url": base_url, "api_key": KEY, "max_retries": 0, **options})


def resource(api, sdk_client):
    return (
        sdk_client.chat.completions
        if api == "chat"
        else getattr(sdk_client, api.replace("anthropic", "messages"))
    )


def arguments(api, messages="Hi", **more):
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    if api == "anthropic":
        return {"model": "claude-test", "max_tokens": 100, "messages": messages, **more}
    return {"model": "gpt-4o", "messages" if api == "chat" else "input": messages, **more}


def ask(api, sdk_client, messages="Hi", **more):
    return resource(api, sdk_client).create(**arguments(api, messages, **more))


def text_of(event):
    """The text that one streamed event adds."""
    if hasattr(event, "choices"):
        return (event.choices and event.choices[0].delta.content) or ""
    if event.type == "response.output_text.delta":
        return event.delta
    return getattr(event.delta, "text", "") if event.type == "content_block_delta" else ""
