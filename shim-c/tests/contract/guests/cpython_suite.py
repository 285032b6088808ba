"""Runs the named modules of CPython's test suite, and lists each test's verdict in `verdicts`.

A test may fail for reasons of the machine, such as running as root. What matters is that it gets
the same verdict on each allocator.
"""

import sys
import unittest
from pathlib import Path


class Result(unittest.TestResult):
    def __init__(self) -> None:
        super().__init__()
        self.passed: list[unittest.TestCase] = []

    def addSuccess(self, test: unittest.TestCase) -> None:
        self.passed.append(test)


def main() -> None:
    output = Path("verdicts").absolute()
    result = Result()
    for module in sys.argv[1:]:
        before = len(result.passed)
        unittest.defaultTestLoader.loadTestsFromName(f"test.{module}").run(result)
        if len(result.passed) == before:
            sys.exit(f"nothing in {module} passed: {result.errors[-1:]}")
    lines = [f"{test.id()} passed\n" for test in result.passed]
    lines += [f"{test.id()} skipped\n" for test, _ in result.skipped]
    for test, trace in result.failures + result.errors:
        lines.append(f"{test.id()} failed\n")
        print(trace, file=sys.stderr)
    output.write_text("".join(sorted(lines)))


if __name__ == "__main__":
    main()
