import pickle

from context_time_machine.common.errors import BadInput


def test_each_front_end_words_a_hint_and_leaves_the_users_text_alone():
    error = BadInput("cannot run `agent --fast`", hint="pass --allow-masks, or give --base-url URL")
    for copy in (error, pickle.loads(pickle.dumps(error))):
        assert [str(copy), copy.worded("flag"), copy.worded("json")] == [
            "cannot run `agent --fast`; pass allow_masks=True, or give base_url=URL",
            "cannot run `agent --fast`; pass --allow-masks, or give --base-url URL",
            'cannot run `agent --fast`; pass "allow_masks": true, or give "base_url": URL',
        ]
