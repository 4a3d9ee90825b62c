"""Seeded ways of damaging bytes, TOML and JSON."""

import json

_ODD_JSON = [
    None,
    True,
    -1,
    0,
    7,
    2**70,
    10**400,
    0.5,
    1e308,
    float("nan"),
    "",
    "7",
    "\ud800<b>",
    [],
    [[]],
    {},
]
_ODD_TOML = [
    *["true", "-1", "0", "7", "2", "0.5", "1e400", "nan", "9" * 30, "1979-05-27", "'", ""],
    *['""', '"7"', '"\\u0000"', "[]", "[[]]", "[1, 2]", '["A1"]', "{}", "{ a = 1 }"],
]


def harmed_bytes(content, rng):
    place, extent = rng.randrange(len(content)), rng.randint(1, 16)
    before, after = content[:place], content[place:]
    return rng.choice(
        [
            before,
            before + bytes([after[0] ^ 1 << rng.randrange(8)]) + after[1:],
            before + after[extent:],
            before + after[:extent] + after,
            before + rng.randbytes(extent) + after,
            before + bytes(len(after)),
        ]
    )


def harmed_toml(content, rng):
    """Has damaged bytes, a line too few or too many, or an odd value."""
    lines = content.splitlines(keepends=True)
    row = rng.choice([row for row, line in enumerate(lines) if b"=" in line or line.startswith(b"[")])
    odd = lines[row].partition(b"=")[0].rstrip() + f" = {rng.choice(_ODD_TOML)}\n".encode()
    line = rng.choice([b"", lines[row] * 2, odd, odd, odd, odd])
    return (
        harmed_bytes(content, rng)
        if rng.random() < 0.3
        else b"".join([*lines[:row], line, *lines[row + 1 :]])
    )


def harmed_json(content, rng):
    """Has damaged bytes, or one value that is missing or odd."""
    if rng.random() < 0.2:
        return harmed_bytes(content, rng)
    tree = parent = json.loads(content)
    while True:
        key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        if not (isinstance(parent[key], dict | list) and parent[key] and rng.random() < 0.8):
            break
        parent = parent[key]
    if rng.random() < 0.2:
        del parent[key]
    else:
        parent[key] = rng.choice(_ODD_JSON)
    return json.dumps(tree).encode()
