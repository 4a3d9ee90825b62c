"""The command line. Each command passes its arguments to the public function of the same purpose."""

import argparse
import io
import json
import logging
import os
import sys
from collections.abc import Sequence

import iqflow
from iqflow.cli import classifying, compiling, hosting, learning
from iqflow.common.errors import IqflowError

COMMANDS = (*compiling.COMMANDS, *classifying.COMMANDS, *learning.COMMANDS, *hosting.COMMANDS)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="iqflow",
        description="Compiles quantized RF classifiers into bit-exact streaming FPGA pipelines.",
    )
    groups = {"": parser.add_subparsers(title="commands", metavar="COMMAND", required=True)}
    for each in COMMANDS:
        group, _, name = each.name.rpartition(" ")
        if group not in groups:
            members = [other for other in COMMANDS if other.name.startswith(f"{group} ")]
            groups[group] = (
                groups[""]
                .add_parser(
                    group,
                    help="; ".join(f"{other.name.split()[1]}: {other.purpose}" for other in members),
                    epilog=f"example: iqflow {each.name} {each.example}",
                )
                .add_subparsers(title="commands", metavar="COMMAND", required=True)
            )
        command = groups[group].add_parser(
            name,
            help=each.purpose,
            description=each.purpose,
            epilog=f"example: iqflow {each.name} {each.example}",
            argument_default=argparse.SUPPRESS,  # The defaults are the function's own.
            allow_abbrev=False,  # A new flag must not break an old abbreviation.
        )
        command.set_defaults(function=each.function)
        for argument in each.arguments:
            argument.add_to(command)
        command.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = vars(_parser().parse_args(argv))
    function, as_json = arguments.pop("function"), arguments.pop("json", False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log, handler = logging.getLogger("iqflow"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        result = getattr(iqflow, function)(**arguments)
        print(json.dumps(result, indent=2) if as_json else result, flush=True)
    except IqflowError as error:
        print(f"iqflow: {error}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        print("iqflow: interrupted; earlier results are as they were", file=sys.stderr)
        return 130
    except BrokenPipeError:  # The reader has had enough; keep Python from complaining as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        print(f"iqflow: {error}; check the path, its permissions and the free space", file=sys.stderr)
        return 2
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)
        log.propagate = True
    return int(bool(result.get("sim", result).get("mismatches")))
