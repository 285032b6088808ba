"""Measures the profiler beside heaptrack, valgrind and jemalloc, and prints Markdown tables.

Run `cargo build --release` first. It needs heaptrack, valgrind, libjemalloc2, lua5.4, perl, z3
and sqlite3.
"""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BENCHES = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", BENCHES.parent / "target")).resolve()
TAPMALLOC = str(TARGET / "release/tapmalloc")
CALL_TREE = str(TARGET / "call-tree")
VARIABLES = {"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0", "PERL_HASH_SEED": "0"}
PRELOAD = ["env", f"LD_PRELOAD={TARGET / 'release/libtapmalloc.so'}"]
JEMALLOC = ["env", "LD_PRELOAD=libjemalloc.so.2"]
# Both sample every 512 KiB.
SAMPLERS = {
    "tapmalloc": (PRELOAD, [*PRELOAD, "TAPMALLOC_SAMPLE=512k"]),
    "jemalloc": (JEMALLOC, [*JEMALLOC, "MALLOC_CONF=prof:true"]),
}
WORKLOADS = {
    "pairs": [str(TARGET / "pairs"), "20000000"],
    "call-tree": [CALL_TREE, "2000", "1"],
    "call-tree-2-threads": [CALL_TREE, "2000", "2"],
    "python": [sys.executable, "-B", "objects.py"],
    "lua": ["lua5.4", "tables.lua"],
    "perl": ["perl", "hashes.pl"],
    "z3": ["z3", "factors.smt2"],
    "sqlite": ["sqlite3", ":memory:", ".read orders.sql"],
}


def run(command: list[str]) -> str:
    """Both of its output streams."""
    return subprocess.check_output(
        command,
        cwd=BENCHES / "real",
        env=os.environ | VARIABLES,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        text=True,
    )


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    run(command)
    return time.perf_counter() - start


def recording(trace: Path, *options: str) -> list[str]:
    return [TAPMALLOC, "record", "--force", *options, "-o", str(trace), "--"]


def summary(trace: Path) -> dict[str, int]:
    report = [TAPMALLOC, "report", "--json", "--no-builtin-suppressions", str(trace)]
    return dict(json.loads(run(report))["summary"])


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def head(*cells: str) -> None:
    row(*cells)
    print("|---" * len(cells) + "|")


def medians(
    ways: dict[str, list[str]], command: list[str], rounds: int, folder: Path
) -> dict[str, float]:
    """Seconds for each way, less what it takes on an empty program."""
    times: dict[str, list[float]] = {way: [] for way in ways}
    for _ in range(rounds):
        for way in random.sample(list(ways), len(ways)):
            # Removing the last trace is no part of recording the next.
            for old in folder.glob(f"{way}.*"):
                old.unlink()
            empty = seconds([*ways[way], "/bin/true"])
            times[way].append(seconds(ways[way] + command) - empty)
    return {way: statistics.median(samples) for way, samples in times.items()}


def cost(names: list[str], rounds: int, folder: Path) -> None:
    head("Program", "Allocations", "heaptrack", "tapmalloc", "Ratio", "Bytes per event")
    ways = {
        "glibc": [],
        "heaptrack": ["heaptrack", "-o", str(folder / "heaptrack")],
        "plain": [TAPMALLOC, "run", "--"],
        "full": recording(folder / "full.tap"),
    }
    for name in names:
        took = medians(ways, WORKLOADS[name], rounds, folder)
        figures = summary(folder / "full.tap")
        calls = figures["allocations"]
        theirs = (took["heaptrack"] - took["glibc"]) / calls * 1e9
        ours = (took["full"] - took["plain"]) / calls * 1e9
        size = (folder / "full.tap").stat().st_size / figures["events"]
        times = [f"{theirs:.0f} ns", f"{ours:.0f} ns", f"{ours / theirs:.2f}"]
        row(name, f"{calls:,}", *times, f"{size:.1f}")


def instructions(command: list[str], folder: Path) -> int:
    """Those of the program that `command` ends up in, as callgrind counts them."""
    output = f"--callgrind-out-file={folder / 'callgrind'}"
    text = run(
        ["valgrind", "--tool=callgrind", "--trace-children=yes", output, *command]
    )
    return int(re.findall(r"Collected : (\d+)", text)[-1])


def sampling_instructions(names: list[str], _rounds: int, folder: Path) -> None:
    head("Program", "Per allocation", "tapmalloc", "With a trace", "jemalloc")
    trace = folder / "sampled.tap"
    for name in names:
        command = WORKLOADS[name]
        run(recording(trace) + command)
        calls = summary(trace)["allocations"]
        ours, theirs = (
            [instructions(way + command, folder) for way in ways]
            for ways in SAMPLERS.values()
        )
        traced = instructions(recording(trace, "--sample", "512k") + command, folder)
        cells = [
            f"{(on - off) / calls:+.1f} ({on / off - 1:+.1%})"
            for off, on in (ours, (ours[0], traced), theirs)
        ]
        row(name, f"{ours[0] / calls:,.0f}", *cells)


def sampling(names: list[str], rounds: int, folder: Path) -> None:
    head("Program", "tapmalloc", "jemalloc", "Control")
    ways = {"control": PRELOAD}
    for name, (off, on) in SAMPLERS.items():
        ways |= {name: off, f"{name}-on": on}
    pairs = [(name, f"{name}-on") for name in SAMPLERS] + [("tapmalloc", "control")]
    for name in names:
        took = medians(ways, WORKLOADS[name], rounds, folder)
        row(name, *(f"{took[on] / took[off] - 1:+.1%}" for off, on in pairs))


def asking(_names: list[str], rounds: int, _folder: Path) -> None:
    head("", "Statistics", "A profile", "RSS that sampling adds")
    for name, ways in SAMPLERS.items():
        off, on = (
            [run([*way, str(TARGET / "asking")]).split() for _ in range(rounds)]
            for way in ways
        )
        stats, profile, before, after = (
            statistics.median(float(one[column]) for one in runs)
            for runs, column in ((on, 0), (on, 1), (off, 2), (on, 2))
        )
        times = f"{stats / 1e3:.2f} ms", f"{profile / 1e3:.1f} ms"
        row(name, *times, f"{(after - before) / 1024:.1f} MiB")


def totals(names: list[str], _rounds: int, folder: Path) -> None:
    head("Program", "Tool", "Allocations", "Temporary", "Peak bytes", "Live at exit")
    for name in names:
        command = WORKLOADS[name]
        run(recording(folder / "full.tap") + command)
        ours = summary(folder / "full.tap")
        keys = [
            "allocations",
            "temporary_allocations",
            "peak_heap_bytes",
            "leaked_bytes",
        ]
        row(name, "tapmalloc", *(f"{ours[key]:,}" for key in keys))

        # Its recorder finds temporary blocks by address, and heaptrack_print only by stack and size.
        text = run(["heaptrack", "-o", str(folder / name), *command])
        trace = str(next(folder.glob(f"{name}.*")))
        text += run(["heaptrack_print", "--disable-builtin-suppressions", "-f", trace])
        labels = [
            "calls to allocation functions",
            "\ttemporary allocations",
            "peak heap memory consumption",
            "total memory leaked",
        ]
        cells = [
            re.findall(rf"^{label}:\s+(\S+)", text, re.MULTILINE)[0] for label in labels
        ]
        row(
            "",
            "heaptrack",
            *(f"{int(one):,}" if one.isdigit() else one for one in cells),
        )

        keep = ["--run-libc-freeres=no", "--run-cxx-freeres=no"]
        text = run(["valgrind", "--undef-value-errors=no", *keep, *command])
        live, calls = re.findall(r"(?:at exit|heap usage): ([\d,]+)", text)
        row("", "valgrind", calls, "", "", live)


def analysis(_names: list[str], rounds: int, folder: Path) -> None:
    head("Events", "Trace", "Report", "Its peak RSS")
    trace = folder / "long.tap"
    run([*recording(trace), CALL_TREE, "50000", "2"])
    report = [TAPMALLOC, "report", str(trace)]
    took = statistics.median(seconds(report) for _ in range(rounds))
    run(recording(folder / "own.tap", "--sample", "1M") + report)
    resident = summary(folder / "own.tap")["peak_rss_bytes"]
    sizes = [f"{size / 1e6:.0f} MB" for size in (trace.stat().st_size, resident)]
    row(f"{summary(trace)['events']:,}", sizes[0], f"{took:.1f} s", sizes[1])


def large_heaps(_names: list[str], rounds: int, folder: Path) -> None:
    head("Live blocks", "Report", "For each", "Its peak RSS", "For each")
    hoard, trace = str(folder / "hoard"), folder / "hoard.tap"
    run(["cc", "-O2", str(BENCHES / "profiler/hoard.c"), "-o", hoard])
    for blocks in (2_000_000, 20_000_000):
        run([*recording(trace), hoard, str(blocks)])
        report = [TAPMALLOC, "report", str(trace)]
        took = statistics.median(seconds(report) for _ in range(rounds))
        with subprocess.Popen(report, stdout=subprocess.DEVNULL) as child:
            resident = os.wait4(child.pid, 0)[2].ru_maxrss * 1024
        times = f"{took:.2f} s", f"{took / blocks * 1e9:.0f} ns"
        row(
            f"{blocks:,}",
            *times,
            f"{resident / 1e6:.0f} MB",
            f"{resident / blocks:.0f} bytes",
        )


def main() -> None:
    tables = {
        "cost": cost,
        "sampling": sampling,
        "sampling-instructions": sampling_instructions,
        "asking": asking,
        "totals": totals,
        "analysis": analysis,
        "large-heaps": large_heaps,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("-w", "--workload", action="append", choices=WORKLOADS)
    parser.add_argument("-r", "--rounds", type=int, default=5)
    arguments = parser.parse_args()
    for program in ("call-tree", "pairs", "asking"):
        source = str(BENCHES / f"profiler/{program}.c")
        run(["cc", "-O2", "-g", "-pthread", source, "-o", str(TARGET / program)])
    with tempfile.TemporaryDirectory(dir=TARGET) as folder:
        names = arguments.workload or list(WORKLOADS)
        tables[arguments.table](names, arguments.rounds, Path(folder))


if __name__ == "__main__":
    main()
