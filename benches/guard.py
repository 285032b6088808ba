"""Counts the instructions that TAPMALLOC_GUARD=1 adds to real programs, and prints a Markdown table.

With --time it also compares processor time, which includes the kernel's and needs a quiet machine.
It needs valgrind, lua5.4, perl, z3 and sqlite3.
"""

import argparse
import os
import re
import resource
import statistics
import subprocess
import sys
from pathlib import Path

BENCHES = Path(__file__).resolve().parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", BENCHES.parent / "target")).resolve()
RELEASE = TARGET / "release"
RUST = str(RELEASE / "on-tapmalloc")
VARIABLES = {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0", "PERL_HASH_SEED": "0"}
WORKLOADS = {
    "python": [sys.executable, "-B", "objects.py"],
    "lua": ["lua5.4", "tables.lua"],
    "perl": ["perl", "hashes.pl"],
    "z3": ["z3", "factors.smt2"],
    "sqlite": ["sqlite3", ":memory:", ".read orders.sql"],
    "rust-json": [RUST, "json"],
    "rust-btree": [RUST, "btree"],
    "true": ["true"],
}
# The default rate, named so that the budget, which goes by the clock, cannot lower it under valgrind.
FULL_RATE = {"TAPMALLOC_GUARD_RATE": "5000"}


def run(tool: list[str], command: list[str], settings: dict[str, str]) -> str:
    """Its standard error."""
    preload = (
        {} if command[0] == RUST else {"LD_PRELOAD": str(RELEASE / "libtapmalloc.so")}
    )
    return subprocess.run(
        tool + command,
        cwd=BENCHES / "real",
        env=os.environ | VARIABLES | preload | settings,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
        text=True,
    ).stderr


def instructions(command: list[str], settings: dict[str, str]) -> int:
    tool = [
        "valgrind",
        "--tool=cachegrind",
        "--cache-sim=no",
        "--cachegrind-out-file=/dev/null",
    ]
    counts = re.findall(r"I\s+refs:\s+([\d,]+)", run(tool, command, settings))
    return int(counts[-1].replace(",", ""))


def seconds(command: list[str], settings: dict[str, str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run([], command, settings)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--time", type=int, default=0, metavar="PAIRS", help="pairs of timed runs"
    )
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    arguments = parser.parse_args()
    build = ["cargo", "build", "--quiet", "--release", "--package"]
    subprocess.run([*build, "tapmalloc-shim"], cwd=BENCHES, check=True)
    programs = [
        "tapmalloc-bench-programs",
        "--features",
        "tapmalloc",
        "--bin",
        "on-tapmalloc",
    ]
    subprocess.run(build + programs, cwd=BENCHES, check=True)

    print(
        "| Program | Instructions, millions | Added | Processor time added |\n|---|---|---|---|"
    )
    for name in arguments.workloads:
        command = WORKLOADS[name]
        off, on = instructions(command, {}), instructions(command, FULL_RATE)
        ratios = [
            seconds(command, {"TAPMALLOC_GUARD": "1"}) / seconds(command, {})
            for _ in range(arguments.time)
        ]
        time = f"{statistics.median(ratios) - 1:.1%}" if ratios else ""
        print(
            f"| {name} | {off / 1e6:,.1f} | {on / off - 1:.2%} | {time} |", flush=True
        )


if __name__ == "__main__":
    main()
