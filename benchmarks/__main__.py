"""Runs the benchmarks, and writes their tables into docs/benchmarks.md.

    python -m benchmarks [TABLE ...] [-o DIR]

All of them take several hours of one core. With -o, the builds are kept, and those already there are reused.
"""

import argparse
import re
import tempfile
from importlib import import_module
from pathlib import Path

from iqflow.common.files import write_bytes

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
# A table stands between comments that name the module and the function that make it.
PLACE = re.compile(r"(<!-- (\w+\.\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def put(name, table):
    def filled(found):
        return f"{found[1]}{table}\n{found[3]}" if found[2] == name else found[0]

    write_bytes(PAGE, PLACE.sub(filled, PAGE.read_text(encoding="utf-8")).encode())


def main():
    names = [found[2] for found in PLACE.finditer(PAGE.read_text(encoding="utf-8"))]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="*", default=names, metavar="TABLE", help=f"of {', '.join(names)}")
    parser.add_argument("-o", "--out", type=Path, metavar="DIR")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(names):
        parser.error(f"no table is called {', '.join(sorted(unknown))}; there are {', '.join(names)}")
    with tempfile.TemporaryDirectory(prefix="iqflow-") as scratch:
        for name in arguments.tables:
            module, function = name.split(".")
            table = getattr(import_module(f"benchmarks.{module}"), function)(arguments.out or Path(scratch))
            print(f"{name}\n{table}\n", flush=True)
            put(name, table)


if __name__ == "__main__":
    main()
