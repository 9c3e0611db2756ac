"""The three families read alike."""

import pytest

from tests.support import replies
from tests.support.records import record_requests, said, whole_session

PIXELS = "QUJD" * 1000


def read(api, request):
    turn = whole_session(record_requests([{"model": "m", **request}], api)).turn(1)
    return [(message.role, message.content) for message in turn.messages]


def test_thinking_images_and_parallel_calls_read_the_same():
    url = f"data:image/png;base64,{PIXELS}"
    calls = [{"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}} for name in "ab"]
    chat = [
        said("developer", "Be brief."),
        said("user", [{"type": "text", "text": "Look"}, {"type": "image_url", "image_url": {"url": url}}]),
        said("assistant", "One moment", reasoning_content="Hmm", tool_calls=calls),
        *(said("tool", name.upper(), tool_call_id=name) for name in "ab"),
        said("user", "Thanks"),
    ]
    responses = [
        said("user", [{"type": "input_text", "text": "Look"}, {"type": "input_image", "image_url": url}]),
        {
            "type": "reasoning",
            "summary": [{"type": "summary_text", "text": "Hmm"}],
            "encrypted_content": "xyz",
        },
        said("assistant", [{"type": "output_text", "text": "One moment"}], type="message"),
        *({"type": "function_call", "call_id": name, "name": name, "arguments": "{}"} for name in "ab"),
        *({"type": "function_call_output", "call_id": name, "output": name.upper()} for name in "ab"),
        said("user", "Thanks"),
    ]
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PIXELS}}
    blocks = [
        {"type": "thinking", "thinking": "Hmm", "signature": "xyz"},
        {"type": "text", "text": "One moment"},
    ]
    results = [{"type": "tool_result", "tool_use_id": name, "content": name.upper()} for name in "ab"]
    anthropic = [
        said("user", [{"type": "text", "text": "Look"}, image]),
        said(
            "assistant",
            blocks + [{"type": "tool_use", "id": name, "name": name, "input": {}} for name in "ab"],
        ),
        said("user", [*results, {"type": "text", "text": "Thanks"}]),
    ]
    expected = read("chat", {"messages": chat})
    assert read("responses", {"instructions": "Be brief.", "input": responses}) == expected
    assert (
        read("anthropic", {"system": [{"type": "text", "text": "Be brief."}], "messages": anthropic})
        == expected
    )
    assert [role for role, _ in expected] == ["system", "user", "assistant", "tool", "tool", "user"]
    assert expected[1][1].startswith("Look\n[image: image/png, 3 KB, #")
    assert expected[2][1] == "[thinking] Hmm\nOne moment\na({})\nb({})"


def test_an_unknown_block_is_shown_not_dropped():
    block = {"type": "hologram", "caption": "a fact", "encrypted_pixels": "xyz"}
    assert read("anthropic", {"messages": [said("user", [block])]}) == [
        ("user", '[hologram] {"caption": "a fact", "encrypted_pixels": "(encrypted)"}')
    ]


@pytest.mark.parametrize("link", ["previous_response_id", "conversation"])
def test_history_held_by_the_server_is_rebuilt(link):
    answers = [replies.body("responses", text) | {"id": f"resp_{text}"} for text in "ABC"]
    links = [{link: "conv_1"}] * 3 if link == "conversation" else [{}, {link: "resp_A"}, {link: "resp_B"}]
    requests = [{"model": "m", "instructions": f"rule {n}", "input": str(n)} | links[n] for n in range(3)]
    turn = whole_session(record_requests(requests, "responses", responses=answers)).turn(3)
    assert [message.content for message in turn.messages] == ["rule 2", "0", "A", "1", "B", "2"]
    assert (turn.provenance, turn.request) == ("reconstructed", requests[2])
    # A conversation may have had items before the record began.
    assert turn.has_unknown_history == (link == "conversation")
