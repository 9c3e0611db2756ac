import pytest

import context_time_machine as tm
from docs import generate


@pytest.mark.parametrize("page", sorted(generate.PAGES.glob("*.md")), ids=lambda page: page.name)
def test_the_generated_regions_are_current_and_described(page):
    text = page.read_text()
    assert generate.generated(text) == text, "run `make docs`"
    assert generate.UNDESCRIBED not in text


def test_every_public_name_is_in_the_python_reference():
    text = (generate.PAGES / "python.md").read_text()
    assert [name for name in tm.__all__ if f"tm.{name}" not in text] == []


def test_a_table_of_fields_follows_the_code_and_keeps_its_descriptions():
    page = """<!-- generated: fields sessions.outcome -->
| `score`, `gone` | wrong | A reward, as in `a \\| b`. |
| `also_gone` | text | No field has this name. |
| `verdict` | | A property. |
<!-- end -->"""
    assert [line for line in generate.generated(page).splitlines() if line.startswith("| `")] == [
        "| `score` | number or null | A reward, as in `a \\| b`. |",
        "| `verdict` | text | A property. |",
        f"| `passed` | boolean or null | {generate.UNDESCRIBED} |",
        f"| `label` | text or null | {generate.UNDESCRIBED} |",
    ]
