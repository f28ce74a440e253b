"""Seeded damage to valid input, for the parsers that this project has written itself."""

import json
import random

_INTERESTING = [b"\0", b"\xff", b"\x7f", b"\x80", b"\xff" * 4, b"\xff" * 10, b"\0" * 8, b"\xff\xd9", b"\xff\xd8"]
_VALUES = [None, True, -1, 0, 10**30, 1e308, "", "-1", "x", "9" * 30, "../x", [], [[]], ["0"], {}, {"a": {}}]


def damaged_bytes(data, rng: random.Random):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(min(len(data), rng.choice([200, 2000, len(data)])) or 1)
        other = rng.randrange(len(data) or 1)
        new = rng.choice([rng.randbytes(1), rng.choice(_INTERESTING), data[other : other + rng.randrange(40)]])
        data[at : at + rng.choice([len(new), len(new), len(new), 0, 9, len(data)])] = new
    return bytes(data)


def damaged_json(text, rng: random.Random):
    root = [json.loads(text)]
    parent, key = root, 0
    while isinstance(child := parent[key], dict | list) and child and rng.random() < 0.93:
        parent, key = child, rng.choice(list(child) if isinstance(child, dict) else range(len(child)))
    if parent is not root and rng.random() < 0.25:
        del parent[key]
    else:
        parent[key] = rng.choice(_VALUES)
    return json.dumps(root[0])
