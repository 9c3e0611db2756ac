"""How long `timemachine fact` takes on 1,000 steps, as a whole process, beside the baseline."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from public_runs import TAU_BENCH, Json, data_folder

import context_time_machine as tm
from context_time_machine.analysis.local_models.embeddings import DEFAULT_MODEL
from context_time_machine.analysis.local_models.entailment import MODEL as ENTAILMENT
from context_time_machine.common.user_files import cache_dir

STEPS, WINDOW, REPEATS = 1000, 100, 7
# A restatement, so that no exact match cuts the work short.
FACT = "The customer wants a flight from New York to Seattle that leaves after 11 AM"
OTHER_FACT = "The customer asked for a refund to the original payment method"


def speed_rows() -> Iterator[list[str]]:
    yield ["", "baseline, cold", "default, cold", "ratio", "again", "another fact"]
    tm.EmbeddingService().embed(f"Fetches the model, if need be: {time.time()}")
    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch, "timemachine")
        cache.mkdir()
        # The model is on the disk; its vectors are not.
        for kept in (DEFAULT_MODEL, ENTAILMENT.name, "tiktoken"):
            (cache / kept).symlink_to(cache_dir() / kept)
        (cache.parent / "huggingface").symlink_to(cache_dir().parent / "huggingface")
        for name, source in _sessions().items():
            (stored,) = tm.SessionLoader().store(source, dir=scratch)
            times = []
            for method in ("cosine", "hybrid"):
                (cache / "embeddings.sqlite").unlink(missing_ok=True)
                times.append(_seconds(stored.path, scratch, FACT, method))
            again = statistics.median(_seconds(stored.path, scratch, FACT) for _ in range(REPEATS))
            other = _seconds(stored.path, scratch, OTHER_FACT)
            cells = [f"{each:.2f} s" for each in (*times, again, other)]
            yield [name, *cells[:2], f"{times[0] / times[1]:.1f}x", *cells[2:]]


def _sessions() -> dict[str, Json]:
    """Real conversations, one after another under their system prompt."""
    runs = [run["traj"] for run in json.loads((data_folder() / TAU_BENCH).read_bytes())]
    prompt, history = runs[0][0], [message for run in runs for message in run[1:]]
    replies = [at for at, message in enumerate(history) if message["role"] == "assistant"][:STEPS]
    assert len(replies) == STEPS
    windows = [{"messages": [prompt, *history[max(0, at - WINDOW) : at]]} for at in replies]
    return {
        "whole history": {"messages": [prompt, *history[: replies[-1] + 1]]},
        f"last {WINDOW} messages": {"turns": windows},
    }


def _seconds(record: Path, cache: str, fact: str, method: str = "hybrid") -> float:
    command = [sys.executable, "-m", "context_time_machine", "fact", "-s", str(record), "-f", fact]
    start = time.perf_counter()
    done = subprocess.run(
        [*command, "--method", method],
        env=os.environ | {"XDG_CACHE_HOME": cache},
        capture_output=True,
        check=True,
    )
    assert b"No embedding model" not in done.stdout and b"No entailment model" not in done.stdout
    return time.perf_counter() - start
