"""Imports each argument as a copy of crates/words.rs, and calls them all from several threads."""

import importlib.util
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

TEXT = " ".join(str(number * number % 1009) for number in range(20_000))


def load(path: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location("words", path)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def check(module: ModuleType) -> None:
    counts, in_use = module.count(TEXT)
    assert counts == Counter(TEXT.split())
    assert in_use >= len(TEXT)


with ThreadPoolExecutor(4) as pool:
    modules = list(pool.map(load, sys.argv[1:]))
    list(pool.map(check, modules * 4))
print(len(modules), "modules")
