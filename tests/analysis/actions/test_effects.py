import pytest
from hypothesis import given
from hypothesis import strategies as st

from context_time_machine.analysis.actions.commands import shell_writes, sql_writes
from context_time_machine.analysis.actions.effects import state_change


def changes(name, arguments=None, **definition):
    return state_change(name, arguments or {}, definition, [], []).changes


@pytest.mark.parametrize(
    ("expected", "names"),
    [
        (
            True,
            "sendInvoice DeleteRow crm.contacts.update mcp__search__add_page ticket-close get_or_create_cart",
        ),
        (True, "mark_as_read search_replace check_in place_order crear_pedido 取消订单"),
        (
            False,
            "getHTTPStatus order_status refund_policy book_search get_last_update",
        ),
        (
            False,
            "check_in_stock get_shipping_and_return_policy buscar_pedido think 查询订单",
        ),
        (None, "ledger run_job tool_7 _"),
    ],
)
def test_the_verb_in_a_name_of_any_style(expected, names):
    assert {name: changes(name) for name in names.split()} == dict.fromkeys(names.split(), expected)


def test_a_definition_speaks_where_the_name_does_not_and_its_annotation_overrules_the_name():
    assert changes("ledger", description="Use this tool to add a line.") is True
    assert changes("ledger", function={"description": "Returns the latest lines."}) is False
    assert changes("refund_rules", description="Lists what may be refunded.") is False
    assert changes("send_probe", annotations={"readOnlyHint": True}) is False
    assert changes("get_next", annotations={"readOnlyHint": False}) is True


def test_one_tool_that_does_many_things_goes_by_its_arguments():
    assert [changes("http", {"method": method}) for method in ("get", "DELETE")] == [False, True]
    assert [changes("str_replace_editor", {"command": word}) for word in ("view", "create")] == [False, True]
    assert changes("str_replace_based_edit_tool", {"command": "view"}) is False
    assert changes("query_db", {"sql": "delete from t"}) is True
    assert changes("web_search", {"query": "delete from a list"}) is False
    assert changes("shell", {"command": ["bash", "-lc", "ls > out"]}) is True


def test_the_models_own_checklist_changes_nothing_but_a_users_does():
    assert changes("update_plan", {"plan": [{"step": "Look", "status": "pending"}]}) is False
    assert changes("update_plan", {"plan": "unlimited"}) is True
    assert changes("add_todo", {"title": "Milk"}) is True


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cd src && grep -rn 'a > b' . 2>/dev/null | head -5", False),
        ("git -C repo log 2>&1; sed -n 1,5p a", False),
        ("cat <<'END'\nrm -rf x\nEND", False),
        ("kubectl get pods", False),
        ("cat <<END > a.py\nprint(1)\nEND", True),
        ("ls; sudo rm a", True),
        ("# Don't wait\nrm a # it's old", True),
        ("# a -> b\nls", False),
        ("sed -i s/a/b/ f", True),
        ("find . -name '*.o' | xargs rm", True),
        ("python -m pip install x", True),
        ("curl -X POST localhost", True),
        ("sqlite3 db 'update t set a = 1'", True),
        ("python check.py", None),
        ("npm start", None),
    ],
)
def test_shell_commands(command, expected):
    assert shell_writes(command) is expected


def test_sql():
    assert sql_writes("SELECT * FROM log WHERE note = '; delete from t '") is False
    assert sql_writes("WITH old AS (SELECT 1) DELETE FROM t") is True
    assert sql_writes("update me on the weather") is None


@given(st.text(max_size=20), st.text("ab -<>&|;'\"\\\n()=", max_size=30))
def test_no_name_or_command_raises(name, command):
    assert changes(name, {"command": command}, description=name) in (True, False, None)
