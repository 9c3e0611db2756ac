"""How quickly the viewer opens and scrubs a run of 10,000 steps, beside one of 100, in headless Chromium."""

import argparse
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx
from playwright.sync_api import Browser, sync_playwright

import context_time_machine as tm

WINDOW = 60
SHAPES = ("window", "growing", "simulated")

# From a change of the address to the frame that shows that step's messages.
_TRAVEL = """step => new Promise(done => {
    const start = performance.now();
    location.hash = location.hash.split("?")[0] + "?step=" + step;
    const look = () => document.querySelector(`.context[data-step="${step}"] .row.reply`)
        ? done(performance.now() - start) : requestAnimationFrame(look);
    look();
})"""
_WATCH_FRAMES = """() => {
    window.gaps = [];
    let last = performance.now();
    const frame = now => { gaps.push(now - last); last = now; requestAnimationFrame(frame); };
    requestAnimationFrame(frame);
}"""


def exchange(step: int) -> list[dict[str, str]]:
    return [
        {"role": "user", "content": f"Look at ticket {step}, about parcel {step * 7919 % 100_000}. " * 4},
        {"role": "assistant", "content": f"Ticket {step} is settled."},
    ]


def make(shape: str, steps: int, store: str) -> str:
    """`window` is recorded, and keeps its last messages. `growing` is imported, and keeps them all.

    `simulated` is that import with a model, whose window it outgrows.
    """
    if shape != "window":
        turns = [{"turn": step, "messages": exchange(step)} for step in range(1, steps + 1)]
        model = "gpt-4o" if shape == "simulated" else None
        return tm.SessionLoader().store({"turns": turns}, turns="deltas", model=model, dir=store)[0].id

    def answer(request: httpx.Request) -> httpx.Response:
        usage = {"prompt_tokens": len(request.content) // 4, "completion_tokens": 6}
        return httpx.Response(200, json={"choices": [{"message": reply}], "usage": usage})

    history: list[dict[str, str]] = []
    with tm.record(dir=store) as run, httpx.Client(transport=httpx.MockTransport(answer)) as client:
        for step in range(1, steps + 1):
            question, reply = exchange(step)
            messages = [{"role": "system", "content": "You settle tickets."}, *history[-WINDOW:], question]
            body = json.dumps({"model": "gpt-4o", "messages": messages})
            client.post("http://localhost/v1/chat/completions", content=body)
            history += [question, reply]
    return run.id


@contextmanager
def served(store: str) -> Iterator[str]:
    command = [sys.executable, "-m", "context_time_machine", "serve", "--no-browser", "--port", "0"]
    with subprocess.Popen([*command, "--dir", store], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield re.findall(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


def measure(browser: Browser, url: str, id: str, steps: int) -> dict[str, float]:
    page = browser.new_page(viewport={"width": 1440, "height": 810})
    page.set_default_timeout(1_800_000)
    page.goto(url)
    page.get_by_role("heading", name="Sessions").wait_for()
    start = time.perf_counter()
    page.evaluate("id => { location.hash = `#/session/${id}/timeline` }", id)
    page.locator(".row.reply").wait_for()
    opened = time.perf_counter() - start
    places = random.Random(0)

    def jumps() -> float:
        times: list[Any] = [page.evaluate(_TRAVEL, step) for step in places.sample(range(1, steps), 15)]
        return float(statistics.median(times))

    early = jumps()
    page.get_by_text("Reading the run").wait_for(state="detached")
    figures = {
        "open, ms": 1000 * opened,
        "first jumps, ms": early,
        "whole chart, s": time.perf_counter() - start,
    }
    figures["later jumps, ms"] = jumps()
    page.evaluate(_TRAVEL, steps)
    page.evaluate(_WATCH_FRAMES)
    for _ in range(90):
        page.keyboard.down("ArrowLeft")
        time.sleep(1 / 30)
    figures["longest frame, ms"] = page.evaluate("Math.max(...gaps)")
    page.close()
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000)
    sizes = (100, parser.parse_args().steps)
    with tempfile.TemporaryDirectory() as store, sync_playwright() as playwright:
        ids = {(shape, steps): make(shape, steps, store) for shape in SHAPES for steps in sizes}
        warm_up = make("window", 20, store)
        path = os.environ.get("TIMEMACHINE_TEST_BROWSER") or shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=path)
        with served(store) as url:
            measure(browser, url, warm_up, 20)
            for shape in SHAPES:
                small, large = (measure(browser, url, ids[shape, steps], steps) for steps in sizes)
                print(f"{shape:<20}{sizes[0]:>10,}{sizes[1]:>10,}   ratio")
                for name, few, many in zip(small, small.values(), large.values(), strict=True):
                    print(f"  {name:<18}{few:>10,.1f}{many:>10,.1f}{many / few:>8.1f}", flush=True)


if __name__ == "__main__":
    main()
