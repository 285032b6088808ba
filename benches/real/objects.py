"""Python at its usual chores: records, JSON, syntax trees and an index of words."""

import ast
import json
import random


def records(generator: random.Random) -> int:
    rows = [
        {
            "id": number,
            "name": f"user-{number}",
            "tags": [f"tag-{generator.getrandbits(9)}"] * 3,
        }
        for number in range(8_000)
    ]
    index: dict[str, list[tuple[int, str]]] = {}
    for row in json.loads(json.dumps(rows)):
        index.setdefault(row["tags"][0], []).append((row["id"], row["name"].upper()))
    return sum(
        len(" ".join(name for _, name in found).split("-")) for found in index.values()
    )


def syntax() -> int:
    source = "".join(
        f"def f{number}(a, b):\n    return [a * x + {number} for x in b if x.size > len('{number}')]\n"
        for number in range(300)
    )
    return len(compile(ast.parse(source), "generated", "exec").co_consts)


print(sum(records(random.Random(seed)) + syntax() for seed in range(2)))
