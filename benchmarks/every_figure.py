"""The figures of docs/reference/performance.md beside their targets. Exits with 1 if one is missed."""

import argparse
import compileall
import sys
from importlib import import_module
from pathlib import Path

from measuring import report

import context_time_machine

# Each is a module with `figures(quick)`.
PARTS = {
    "peers": "Beside the peers",
    "at_size": "At size",
    "growth": "From 1,000 to 4,000 steps",
    "imports_at_size": "Imports at size",
    "many_runs": "Start-up, and many runs",
    "large_workspace": "A large workspace",
    "faults": "Under faults",
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    parser.add_argument("--quick", action="store_true", help="small sizes, with no peers and no targets")
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"there is no part {min(unknown)!r}")
    # As an install would, or each command could be timed while it compiles.
    compileall.compile_dir(Path(context_time_machine.__file__).parent, quiet=1)
    missed = 0
    for part in options.parts or PARTS:
        print(PARTS[part], flush=True)
        figures = import_module(part).figures(options.quick)
        missed += report(figures, with_targets=not options.quick)
    if not options.quick:
        print(f"Targets missed: {missed}")
    return missed > 0


if __name__ == "__main__":
    sys.exit(main())
