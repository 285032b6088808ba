"""Compares `tapmalloc leaks` with LeakSanitizer and valgrind, and prints Markdown tables.

Run `cargo build --release` first. It needs GCC's liblsan, llvm-symbolizer, valgrind, git, perl and sqlite3.
Two tools agree if they give the same list of stacks, each with its bytes and its blocks.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parents[2]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve()
TAPMALLOC = [str(TARGET / "release/tapmalloc"), "leaks", "--no-builtin-suppressions"]
VALGRIND = ["valgrind", "--leak-check=full", "--run-libc-freeres=no"]
VALGRIND += ["--run-cxx-freeres=no", "--fair-sched=yes"]
PYTHON = ["/usr/bin/python3", "-B", "objects.py"]

# A program's words, and the variables that it needs.
Program = tuple[list[str], dict[str, str]]
# How many stacks lost each pair of bytes and blocks. None if the tool gave no answer.
Leaks = Counter[tuple[int, int]] | None


def output(*command: object, text: str = "") -> str:
    return subprocess.check_output(list(map(str, command)), input=text, text=True)


def run(tool: list[str], program: Program, **variables: str) -> float:
    """Returns the seconds that it took."""
    fixed = {"PYTHONHASHSEED": "0", "PERL_HASH_SEED": "0"}
    start = time.perf_counter()
    subprocess.run(
        tool + program[0],
        cwd=ROOT / "benches/real",
        env=os.environ | fixed | program[1] | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        check=False,
    )
    return time.perf_counter() - start


def by_stack(records: Iterable[tuple[object, int, int]]) -> Leaks:
    """Adds what a stack lost directly to what it lost indirectly: the tools differ on cycles."""
    sums: dict[object, tuple[int, int]] = {}
    for stack, size, blocks in records:
        before = sums.get(stack, (0, 0))
        sums[stack] = (before[0] + size, before[1] + blocks)
    return Counter(sums.values())


def of_tapmalloc(program: Program, folder: Path) -> Leaks:
    run([*TAPMALLOC, "--json", "-o", str(folder / "out"), "--"], program)
    process = json.loads((folder / "out").read_text())["processes"][0]
    leaks = [(str(it["frames"]), it["bytes"], it["blocks"]) for it in process["leaks"]]
    return None if process["unseen"] else by_stack(leaks)


def of_valgrind(program: Program, folder: Path) -> Leaks:
    """What it calls possibly lost has a pointer into it, and is reachable to the other two."""
    options = ["--show-leak-kinds=definite,indirect", "--num-callers=256", "--xml=yes"]
    run([*VALGRIND, *options, f"--xml-file={folder / 'out'}"], program)
    records = []
    for error in ElementTree.parse(folder / "out").iterfind("error"):
        if error.findtext("kind", "").startswith("Leak_"):
            text = error.findtext("xwhat/text", "").replace(",", "")
            size = re.findall(r"(\d+) (?:direct|bytes)", text)[0]
            stack = tuple(
                (it.findtext("fn") or it.findtext("ip"), it.findtext("line"))
                for it in error.iterfind("stack/frame")
            )
            blocks = error.findtext("xwhat/leakedblocks", "")
            records.append((stack, int(size), int(blocks)))
    return by_stack(records)


@cache
def sanitizer_libraries() -> str:
    """A program that is not linked with the runtime lacks the call that starts it."""
    library = output("gcc", "-print-file-name=liblsan.so").strip()
    starter = TARGET / "start-lsan.so"
    source = "void __lsan_init(void);"
    source += "__attribute__((constructor)) static void start(void) { __lsan_init(); }"
    output("gcc", "-shared", "-fPIC", "-xc", "-", "-o", starter, text=source)
    return f"{library} {starter}"


def sanitizer(options: str = "") -> dict[str, str]:
    return {"LD_PRELOAD": sanitizer_libraries(), "LSAN_OPTIONS": options}


def of_sanitizer(program: Program, folder: Path) -> Leaks:
    options = "fast_unwind_on_malloc=0 malloc_context_size=255 symbolize=0"
    run([], program, **sanitizer(f"{options} log_threads=1 log_path={folder}/log"))
    text = "".join(file.read_text() for file in folder.glob("log.*"))
    if "Processing thread" not in text or "fatal error" in text or "signal" in text:
        return None
    found = re.findall(r"leak of (\d+) byte\(s\) in (\d+) obj.*\n((?: +#.*\n)*)", text)
    places = sorted(set(re.findall(r"\((/\S+\+0x\w+)\)", text)))
    questions = "".join(" ".join(it.rsplit("+", 1)) + "\n" for it in places)
    answers = output("llvm-symbolizer", text=questions).split("\n\n")
    # As the other two do, it knows a frame by its function and line, or else by its address.
    names = {
        place: place if answer.startswith("??") else re.sub(r"(?m):\d+$", "", answer)
        for place, answer in zip(places, answers, strict=False)
    }
    return by_stack(
        (tuple(map(names.get, re.findall(r"\((\S+)\)", stack))), int(size), int(blocks))
        for size, blocks, stack in found
    )


def compare(program: Program) -> list[str]:
    """What tapmalloc finds lost, and how each of the other two differs."""
    found = []
    for tool in (of_tapmalloc, of_sanitizer, of_valgrind):
        with tempfile.TemporaryDirectory() as folder:
            found.append(tool(program, Path(folder)))

    def describe(leaks: Leaks) -> str:
        if leaks is None:
            return "no answer"
        size, blocks = (sum(it[part] for it in leaks.elements()) for part in (0, 1))
        return f"{size:,} B in {blocks:,}" if blocks else "nothing"

    others = ["same" if it == found[0] else describe(it) for it in found[1:]]
    return [describe(found[0]), *others]


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def head(*cells: str) -> None:
    row(*cells)
    print("|---" * len(cells) + "|")


def corpus(_rounds: int, folder: Path) -> None:
    head("Case", "Lost by design", "tapmalloc", "LeakSanitizer", "valgrind")
    flags = ["-O1", "-g", "-fno-builtin", "-pthread", "-D_GNU_SOURCE"]
    flags += [f"-I{ROOT}/harness/include"]
    agreed = 0
    for compiler, source in (("cc", "corpus.c"), ("c++", "corpus.cpp")):
        built = folder / compiler
        output(compiler, *flags, ROOT / "cli/tests/programs" / source, "-o", built)
        for name, *figures in map(str.split, output(built).splitlines()):
            size, blocks = (int(figures[it]) + int(figures[it + 2]) for it in (0, 1))
            designed = f"{size:,} B in {blocks:,}" if blocks else "nothing"
            cells = compare(([str(built), name], {}))
            if cells == [designed, "same", "same"]:
                agreed += 1
            else:
                row(f"`{name}`", designed, *cells)
    print(f"\nIn the other {agreed} cases, all three find what is lost by design.")


def crate_tests(name: str, folder: Path) -> Program:
    """Builds the unit tests of a crate that the workspace depends on."""
    manifest = f"--manifest-path={ROOT}/Cargo.toml"
    packages = json.loads(output("cargo", "metadata", "--format-version=1", manifest))
    source = next(it for it in packages["packages"] if it["name"] == name)
    copy = shutil.copytree(Path(source["manifest_path"]).parent, folder / name)
    build = ["cargo", "test", "--lib", "--no-run", "--message-format=json", "--quiet"]
    build += [f"--manifest-path={copy}/Cargo.toml", f"--target-dir={TARGET}/leaks"]
    messages = map(json.loads, output(*build).splitlines())
    return [next(filter(None, (it.get("executable") for it in messages)))], {}


def programs(rounds: int, folder: Path) -> None:
    tools = ["tapmalloc", "LeakSanitizer", "valgrind"]
    found = ["tapmalloc finds lost", *tools[1:]]
    head("Program", *found, "Time alone", *tools, "valgrind ÷ tapmalloc")
    chosen: dict[str, Program] = {
        "git status": (["git", "status"], {}),
        "git log -p": (["git", "log", "-p", "-n", "100"], {}),
        "Python": (PYTHON, {}),
        "Python, on malloc": (PYTHON, {"PYTHONMALLOC": "malloc"}),
        "SQLite": (["sqlite3", ":memory:", ".read orders.sql"], {}),
        "Perl": (["perl", "hashes.pl"], {}),
        "smallvec's tests": crate_tests("smallvec", folder),
        "regex-syntax's tests": crate_tests("regex-syntax", folder),
    }
    ways = [([], {}), ([*TAPMALLOC, "--"], {}), ([], sanitizer()), (VALGRIND, {})]
    for name, program in chosen.items():
        times = [
            min(run(tool, program, **variables) for _ in range(rounds))
            for tool, variables in ways
        ]
        ratio = f"{times[3] / times[1]:.0f}"
        row(name, *compare(program), *(f"{it:.2f} s" for it in times), ratio)


def main() -> None:
    tables: dict[str, Callable[[int, Path], None]] = {
        "corpus": corpus,
        "programs": programs,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--rounds", type=int, default=3, help="the best time counts")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tables[arguments.table](arguments.rounds, Path(folder))


if __name__ == "__main__":
    main()
