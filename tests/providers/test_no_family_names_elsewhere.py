"""Outside providers/, code may name a family but never decides by that name, nor knows its wire details."""

import ast
import re
from pathlib import Path

import pytest

import context_time_machine
from context_time_machine.providers import FAMILIES

PACKAGE = Path(context_time_machine.__file__).parent
NAMES = {*FAMILIES, *(vendor.name for vendor in FAMILIES.vendors)}
WIRE_DETAIL = re.compile(
    r"/(chat/)?completions|/responses|/v1/messages|/conversations|anthropic-(beta|version)|openai-beta"
    r"|(OPENAI|ANTHROPIC)(_[A-Z_]+)?$"
)
FAMILY_FOLDER = re.compile(rf"context_time_machine\.providers\.({'|'.join(NAMES)})\b")
# The demo is an agent and a server of its own. The last looks for SDKs' names in other programs' source.
EXEMPT = ("providers/", "demo/", "replay/launch/demo_model.py", "recorder/processes/other_languages.py")


def offences(source):
    tree = ast.parse(source)
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
            is_offence = WIRE_DETAIL.search(node.value)
        elif isinstance(node, ast.ImportFrom):
            is_offence = FAMILY_FOLDER.match(node.module or "")
        elif isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            # A log's own label or a Python module may have the same name.
            is_other = re.search(r"sys\.modules|ls_model_type", ast.unparse(node))
            is_offence = not is_other and any(
                _is_name(item) for side in sides for item in getattr(side, "elts", [side])
            )
        elif isinstance(node, ast.Dict):
            is_offence = any(map(_is_name, node.keys))
        else:
            is_offence = isinstance(node, ast.MatchValue) and _is_name(node.value)
        if is_offence:
            yield f"{node.lineno}: {ast.unparse(node)[:80]}"


def _is_name(node):
    return isinstance(node, ast.Constant) and node.value in NAMES


def test_no_code_outside_providers_branches_on_a_family():
    paths = [path.relative_to(PACKAGE).as_posix() for path in sorted(PACKAGE.rglob("*.py"))]
    checked = [path for path in paths if not path.startswith(EXEMPT)]
    assert len(checked) > 200
    assert [f"{path}:{found}" for path in checked for found in offences((PACKAGE / path).read_text())] == []


@pytest.mark.parametrize(
    "source",
    [
        "if api == 'anthropic': pass",
        "keeps = api in ('responses', 'other')",
        "field = {'chat': 'messages'}[api]",
        "match api:\n case 'chat': pass",
        "url.endswith('/responses/compact')",
        "headers.get('anthropic-beta')",
        "key = environ['OPENAI_API_KEY']",
        "from context_time_machine.providers.chat.editing import ChatEditor",
    ],
)
def test_each_kind_of_branch_is_found(source):
    assert len(list(offences(source))) == 1
