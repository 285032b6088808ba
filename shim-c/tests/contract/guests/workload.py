"""Builds and drops objects of many sizes, in threads and in a forked child, and prints digests."""

import hashlib
import json
import os
import random
import re
import zlib
from concurrent.futures import ThreadPoolExecutor


def digest(seed: int) -> str:
    numbers = random.Random(seed)
    records = {
        f"key{index}": [index, "x" * numbers.randrange(1 << numbers.randrange(13))]
        for index in range(5000)
    }
    text = json.dumps(json.loads(json.dumps(records)), sort_keys=True)
    grown = bytearray()
    for piece in re.split(r"key\d+", text):
        grown += piece.encode()
    return hashlib.sha256(zlib.decompress(zlib.compress(grown, 1))).hexdigest()


with ThreadPoolExecutor(4) as pool:
    print(*pool.map(digest, range(8)), sep="\n", flush=True)

child = os.fork()
if child != 0:
    assert os.waitpid(child, 0)[1] == 0
print(digest(100))
