"""Sums up an lcov file by crate: summary.py LCOV MISSED, from the root of the checkout.

A line counts once, and as covered if any binary ran it. Tests do not count. The lines that
nothing ran go to the file MISSED.
"""

import re
import sys
from collections import Counter
from pathlib import Path

FLOORS = {"allocator": 90, "reloc": 90}
CRATES = [*FLOORS, "cache", "cli", "pprof", "shim-c", "trace"]


def read_counts(lcov: Path) -> dict[Path, dict[int, int]]:
    """How often each line of each file ran."""
    files: dict[Path, dict[int, int]] = {}
    for entry in lcov.read_text().splitlines():
        kind, _, value = entry.partition(":")
        if kind == "SF":
            counts = files.setdefault(Path(value).resolve(), {})
        elif kind == "DA":
            line, count = map(int, value.split(","))
            counts[line] = counts.get(line, 0) + count
    return files


def product_lines(path: Path) -> list[str]:
    """The lines of a source file up to its unit tests."""
    if "tests" in path.with_suffix("").parts:
        return []
    return re.split(r"#\[cfg\(.*\btest\b.*\)\]\nmod \w+ \{", path.read_text())[
        0
    ].splitlines()


def main() -> int:
    lcov, missed = map(Path, sys.argv[1:])
    files = read_counts(lcov)
    total, covered = Counter[str](), Counter[str]()
    with missed.open("w") as listing:
        for crate in CRATES:
            for path in sorted(Path(crate, "src").rglob("*.rs")):
                counts = files.get(path.resolve(), {})
                for number, text in enumerate(product_lines(path), 1):
                    total[crate] += number in counts
                    covered[crate] += counts.get(number, 0) > 0
                    if counts.get(number) == 0:
                        print(f"{path}:{number}:{text}", file=listing)

    status = 0
    for crate in CRATES:
        percent = 100 * covered[crate] / max(total[crate], 1)
        row = f"{crate:10}{covered[crate]:6} of{total[crate]:6} lines {percent:6.1f}%"
        if percent < FLOORS.get(crate, 0):
            row += f", under the floor of {FLOORS[crate]}%"
            status = 1
        print(row)
    print(f"The lines that never ran are in {missed}.")
    return status


if __name__ == "__main__":
    sys.exit(main())
