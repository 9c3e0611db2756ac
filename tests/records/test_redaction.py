import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from context_time_machine.records.masking.redaction import MASK, Redactor

# Assembled here so that no scanner takes this file for a leak.
FILL = "A1b2C3d4E5f6G7h8I9j0K1l2M3n4O5p6Q7r"
SECRETS = [
    *(
        prefix + FILL
        for prefix in ("sk-", "sk-proj-", "sk_live_", "gsk_", "xai-", "hf_", "AIza", "ghp_", "glpat-")
    ),
    *(prefix + FILL for prefix in ("github_pat_", "xoxb-", f"eyJ{FILL}.eyJ{FILL}.")),
    f"-----BEGIN PRIVATE {'KEY'}-----\nProc-Type: 4,ENCRYPTED\n\n{FILL}\nAb==\n-----END PRIVATE KEY-----",
    "AKIA" + FILL.upper()[:16],
    f"-----BEGIN RSA PRIVATE {'KEY'}-----\n{FILL}\n-----END RSA PRIVATE KEY-----",
]


@pytest.mark.parametrize("secret", SECRETS, ids=range(len(SECRETS)))
@pytest.mark.parametrize("wrap", [str, lambda text: json.dumps({"key": f"\n{text}"})])
def test_a_key_shaped_string_is_masked_even_in_nested_json(secret, wrap):
    masked = json.loads(Redactor(b"key").mask_json(json.dumps([wrap(secret)]).encode()))[0]
    assert MASK.sub("M", masked) == wrap("M")


@pytest.mark.parametrize(
    "template", ["Authorization: Bearer {}", "postgres://me:{}@db/x", "https://h/p?a=1&api_key={}&b=2"]
)
def test_a_secret_known_by_its_place_is_masked(template):
    masked = Redactor(b"key").mask_bytes(template.format(FILL).encode()).decode()
    assert MASK.sub("{}", masked) == template


@pytest.mark.parametrize(
    "text",
    [
        "a task-management-system-2000-edition",
        "use sk-learn-compatible-estimators here",
        "git checkout sk-1234-fix-login-redirect, or see /sk-hynix-q3-profit and .sk-toggleable__label",
        "It starts with -----BEGIN RSA PRIVATE KEY----- and then\n\nsome prose follows",
        "Bearer authentication-is-described-below",
        "http://localhost:8000/@me?key=name",
        "ASIAPACIFIC sales, call_9dfA81bC7e6F5a4B3c2D1e0F",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert Redactor(b"key").mask(text) == text


def test_a_learned_credential_is_found_however_it_was_escaped():
    redactor = Redactor(b"key")
    redactor.learn("abc/def+ghi=1234")
    for document in (rb'"abc\/def\u002Bghi=1234"', b'"abc%2Fdef%2Bghi%3D1234"'):
        assert MASK.fullmatch(json.loads(redactor.mask_json(document)))


def test_masks_depend_on_the_key():
    assert Redactor(b"one").mask(SECRETS[0]) != Redactor(b"two").mask(SECRETS[0])


@given(
    st.lists(st.sampled_from([*SECRETS, " ", "\n", "word", "1234", "pin=", '"', "\\", "[masked:"])).map(
        " ".join
    )
)
def test_masking_is_idempotent_and_the_same_in_json(text):
    redactor = Redactor(b"key", [r"\d{4}", r"pin= \S+"])
    masked = redactor.mask(text)
    assert redactor.mask(masked) == masked
    assert json.loads(redactor.mask_json(json.dumps(text).encode())) == masked
    assert FILL not in masked
