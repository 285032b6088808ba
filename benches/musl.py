#!/usr/bin/env python3
"""Races static musl programs on musl's malloc, mimalloc and tapmalloc, beside tapmalloc on glibc.

The workloads are the C programs in synthetic/ and the Rust programs in rust/.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
FOLDER = TARGET / "musl-race"
TRIPLE = "x86_64-unknown-linux-musl"
ENTRIES = ["musl", "mimalloc", "tapmalloc", "tapmalloc-glibc"]
RUST = ["json", "btree", "channels"]
SYNTHETIC = sorted(path.stem for path in (ROOT / "benches/synthetic").glob("*.c"))

# Both use the Rust of scripts/msrv, so that only the C library differs.
FOR_MUSL = ["scripts/toolchain", "musl", "env", "RUSTFLAGS="]
FOR_GLIBC = ["scripts/msrv", "env", f"CARGO_TARGET_DIR={FOLDER / 'glibc'}", "CC=cc"]

Figures = dict[str, float]


def run(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.run(
        words, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def compile_c(system: list[str], *arguments: object) -> None:
    run(*system, "sh", "-c", '"$CC" "$@"', "cc", "-pthread", *arguments)


def mimalloc_sources() -> Path:
    """Those in the crate, so that the C and the Rust programs race the same code."""
    listing = run("cargo", "metadata", "--format-version=1", "--all-features")
    packages = json.loads(listing)["packages"]
    package = next(it for it in packages if it["name"] == "libmimalloc-sys")
    return Path(package["manifest_path"]).parent / "mimalloc"


def build(workloads: list[str]) -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    run("cc", "-O2", "-D_GNU_SOURCE", "benches/tools/launch.c", "-o", FOLDER / "launch")
    cargo = ["cargo", "build", "--quiet", "--release", "--locked", "--package"]
    on_musl, on_glibc = TARGET / "musl" / TRIPLE / "release", FOLDER / "glibc/release"

    if set(workloads) & set(SYNTHETIC):
        run("scripts/toolchain", "musl", *cargo, "tapmalloc-shim")
        run(*FOR_GLIBC, *cargo, "tapmalloc-shim")
        sources, mimalloc = mimalloc_sources(), FOLDER / "mimalloc.o"
        flags = (
            "-c -O3 -DNDEBUG -DMI_MALLOC_OVERRIDE -DMI_LIBC_MUSL -fno-builtin-malloc"
        )
        files = [f"-I{sources}/include", sources / "src/static.c", "-o", mimalloc]
        compile_c(FOR_MUSL, *flags.split(), *files)
        ways: list[tuple[list[str], list[object]]] = [
            (FOR_MUSL, []),
            (FOR_MUSL, [mimalloc]),
            (FOR_MUSL, [on_musl / "libtapmalloc.a"]),
            (FOR_GLIBC, [on_glibc / "libtapmalloc.a"]),
        ]
        for name in set(workloads) & set(SYNTHETIC):
            for entry, (system, linked) in zip(ENTRIES, ways):
                flags = f"-O2 -static -D_GNU_SOURCE benches/synthetic/{name}.c"
                output = FOLDER / f"{name}-{entry}"
                compile_c(system, *flags.split(), *linked, "-lm", "-o", output)

    if set(workloads) & set(RUST):
        cargo.append("tapmalloc-bench-programs")
        bins = ["on-system", "on-mimalloc", "on-tapmalloc"]
        # Not with `scripts/toolchain`'s flags, so in a folder of its own.
        static = [*FOR_MUSL, f"CARGO_TARGET_DIR={FOLDER}"]
        # mimalloc's C needs helpers that a `std` built from source lacks.
        static.append("RUSTFLAGS=-Clink-arg=-lgcc")
        run(*static, *cargo, "-Fmimalloc,tapmalloc", *(f"--bin={it}" for it in bins))
        run(*FOR_GLIBC, *cargo, "-Ftapmalloc", "--bin=on-tapmalloc")
        built = [FOLDER / TRIPLE / "release" / it for it in bins]
        for entry, program in zip(ENTRIES, [*built, on_glibc / "on-tapmalloc"]):
            run("cp", program, FOLDER / f"rust-{entry}")


def measure(workload: str, entry: str) -> tuple[str, Figures]:
    """What the program printed, and what it cost."""
    command: list[object] = [FOLDER / f"{workload}-{entry}"]
    if workload in RUST:
        command = [FOLDER / f"rust-{entry}", workload]
    report = FOLDER / "report"
    printed = run(FOLDER / "launch", report, 300, "--", *command)
    pairs = (line.split() for line in report.read_text().splitlines())
    return printed, {name: float(value) for name, value in pairs}


def race(workload: str, rounds: int) -> dict[str, list[Figures]]:
    expected, _ = measure(workload, "tapmalloc-glibc")
    samples: dict[str, list[Figures]] = {entry: [] for entry in ENTRIES}
    for _ in range(rounds):
        for entry in random.sample(ENTRIES, len(ENTRIES)):
            printed, figures = measure(workload, entry)
            if printed != expected:
                sys.exit(f"{workload} printed something else on {entry}")
            samples[entry].append(figures)
    return samples


def print_table(
    title: str, figure: str, results: dict[str, dict[str, list[Figures]]]
) -> None:
    def row(name: str, cells: list[float]) -> None:
        print(f"| {name} | " + " | ".join(f"{cell:.3f}" for cell in cells) + " |")

    print(f"\n{title}, as ratios of medians to tapmalloc on glibc:\n")
    print("| | " + " | ".join(ENTRIES[:-1]) + " |\n" + "|---" * len(ENTRIES) + "|")
    ratios = {}
    for workload, samples in results.items():
        *medians, base = (
            statistics.median(it[figure] for it in samples[entry]) for entry in ENTRIES
        )
        ratios[workload] = [median / base for median in medians]
        row(f"rust-{workload}" if workload in RUST else workload, ratios[workload])
    for group, names in [("C", SYNTHETIC), ("Rust", RUST), ("all", list(results))]:
        columns = zip(*(ratios[name] for name in names if name in ratios))
        if means := [statistics.geometric_mean(column) for column in columns]:
            row(f"**geometric mean, {group}**", means)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "-r", "--rounds", type=int, default=5, choices=range(1, 100), metavar="N"
    )
    parser.add_argument("-w", "--workloads", nargs="+", choices=SYNTHETIC + RUST)
    stage = parser.add_mutually_exclusive_group()
    stage.add_argument("--build-only", action="store_true", help="measure later")
    stage.add_argument("--no-build", action="store_true", help="race what is built")
    options = parser.parse_args()
    workloads = options.workloads or SYNTHETIC + RUST
    try:
        if not options.no_build:
            build(workloads)
        if not options.build_only:
            results = {name: race(name, options.rounds) for name in workloads}
            print_table("Time", "seconds", results)
            print_table("Peak RSS", "peak_kib", results)
    except (subprocess.CalledProcessError, FileNotFoundError) as error:
        sys.exit(f"musl.py: {error}")


if __name__ == "__main__":
    main()
