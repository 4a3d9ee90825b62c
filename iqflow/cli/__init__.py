"""The command line. Each command passes its arguments to the public function of the same purpose."""

import argparse
import atexit
import gc
import io
import json
import logging
import os
import sys
from collections.abc import Sequence

import iqflow
from iqflow.cli import classifying, compiling, hosting, inspecting, learning
from iqflow.common.errors import InputError, IqflowError

COMMANDS = (
    *compiling.COMMANDS,
    *classifying.COMMANDS,
    *learning.COMMANDS,
    *hosting.COMMANDS,
    *inspecting.COMMANDS,
)


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # It would double the time that --help takes.

        print(f"iqflow {version('iqflow')}")
        parser.exit()


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="iqflow",
        description="Compiles quantized RF classifiers into bit-exact streaming FPGA pipelines.",
        epilog="example: iqflow run",
    )
    parser.add_argument(
        "--version",
        action=_Version,
        nargs=0,
        default=argparse.SUPPRESS,
        help="show iqflow's version and exit",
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
        command.add_argument("-v", "--verbose", action="store_true", help="show progress also when piped")
    return parser


def run_process() -> int:
    """`main`, for a process that does nothing else."""
    # Nearly all that the compiler makes lives to the end, and looking through it took a seventh of a plan.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    return main()


def main(argv: Sequence[str] | None = None) -> int:
    arguments = vars(make_parser().parse_args(argv))
    function, as_json = arguments.pop("function"), arguments.pop("json", False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log, handler = logging.getLogger("iqflow"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO if arguments.pop("verbose", False) or sys.stderr.isatty() else logging.WARNING)
    log.propagate = False
    try:
        result = getattr(iqflow, function)(**arguments)
        _print(json.dumps(result, indent=2) if as_json else str(result))
    except IqflowError as error:
        print(f"iqflow: {error}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        print("iqflow: interrupted; earlier results are as they were", file=sys.stderr)
        return 130
    except BrokenPipeError:  # A command that prints as it goes has lost its reader.
        _drop_stdout()
        return 0
    except OSError as error:
        print(f"iqflow: {error}; check the path, its permissions and the free space", file=sys.stderr)
        return 2
    finally:
        log.removeHandler(handler)
        log.setLevel(logging.NOTSET)
        log.propagate = True
    return int(bool(result.get("sim", result).get("mismatches")))


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except OSError as error:
        _drop_stdout()
        if not isinstance(error, BrokenPipeError):  # That only means that the reader has had enough.
            raise InputError(f"cannot write the output: {error.strerror}; send it somewhere else") from error


def _drop_stdout() -> None:
    """Keeps Python from trying again, and complaining, as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
