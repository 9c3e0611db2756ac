"""Make the loopback server answer as a model hub does."""

import hashlib

from tests.support.provider import Response


def serve_as_hub(provider, monkeypatch, read):
    """`read` gives a file's bytes, by its name in the repository."""

    def answer(sent):
        data = read(sent.path.partition("/resolve/")[2].partition("/")[2])
        etag = hashlib.sha256(data).hexdigest()
        return Response(
            [data], headers={"x-repo-commit": "0" * 40, "etag": etag, "x-linked-size": str(len(data))}
        )

    provider.model = answer
    # Another test may have imported the client, which would then report to the real hub.
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.delenv("HF_HUB_CACHE", raising=False)
    monkeypatch.delenv("TIMEMACHINE_OFFLINE")
    monkeypatch.setenv("HF_ENDPOINT", provider.url)
