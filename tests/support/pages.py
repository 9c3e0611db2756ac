"""What the tests look for in the viewer."""

from playwright.sync_api import expect


def shows_step(page, step):
    expect(page.locator(".context")).to_have_attribute("data-step", str(step))


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def messages_seen(page):
    """Each message's position and head, by scrolling through the context as a reader would."""
    return page.get_by_role("region", name="Messages").evaluate(
        """async list => {
            const seen = new Map(), pause = () => new Promise(done => setTimeout(done, 60));
            for (let top = 0; top < list.scrollHeight; top += list.clientHeight / 2) {
                list.scrollTop = top;
                do await pause(); while (list.querySelector(".skeleton"));
                for (const each of list.querySelectorAll("[data-position]"))
                    seen.set(Number(each.dataset.position), each.textContent);
            }
            return [...seen].sort((a, b) => a[0] - b[0]);
        }"""
    )


def assert_whole_context(page, turn):
    shows_step(page, turn.turn_number)
    seen = messages_seen(page)
    assert [position for position, _ in seen] == list(range(len(turn.messages)))
    for (_, text), message in zip(seen, turn.messages, strict=True):
        assert message.role.value in text
        assert f"{message.token_count:,} token" in text
        assert any(part.text[:80] in text for part in message.parts)


def drop_file(page, name, text):
    files = page.evaluate_handle(
        "([name, text]) => { const d = new DataTransfer(); d.items.add(new File([text], name)); return d }",
        [name, text],
    )
    page.dispatch_event("main", "dragenter", {"dataTransfer": files})
    expect(page.get_by_text("Drop to import")).to_be_visible()
    page.dispatch_event("main", "drop", {"dataTransfer": files})
