"""The command line. Each command passes its arguments to the public function of the same purpose."""

import argparse
import io
import json
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any

import iqflow
from iqflow.common.errors import IqflowError

_OPTIONS: dict[str, dict[str, Any]] = {
    "model": {"metavar": "MODEL", "help": "a QONNX file, or a shipped model's name: default"},
    "folder": {"metavar": "DIR", "help": "a folder that `iqflow build` wrote"},
    "file": {"metavar": "FILE", "help": "a raw capture (cu8, cs8, cs16, cf32) or .npy frames"},
    "--config": {"metavar": "FILE", "help": "train by this TOML recipe"},
    "--data": {"metavar": "FILE", "help": "train on these labelled frames, not on generated ones"},
    "--input": {"metavar": "FILE", "help": "simulate on this capture, not on generated frames"},
    "--board": {
        "metavar": "NAME",
        "help": "ulx3s (the default), zcu104, rfsoc4x2, or none for portable Verilog",
    },
    "--rate": {"metavar": "R", "help": "the least rate: samples per clock (1/16, 0.25), or 2.4MS/s, or max"},
    "--latency": {"metavar": "L", "help": "the longest latency: 400cycles or 5us"},
    "--clock": {"metavar": "MHZ", "type": float, "help": "turns seconds into cycles (default: the board's)"},
    "--classes": {"metavar": "A,B,…", "help": "class names, in the order of the logits"},
    "--input-format": {
        "metavar": "F",
        "help": "for a model with no input quantizer: int8, uint4:0.25, bipolar",
    },
    "--pin": {
        "metavar": "STAGE=FOLD",
        "action": "append",
        "dest": "pins",
        "help": "fix a stage's outputs x inputs x taps per cycle, as in conv2=4x8x3; may be repeated",
    },
    "--devices": {"metavar": "N", "type": int, "help": "spread over up to N such boards (default: 1)"},
    "--no-fuse": {"action": "store_false", "dest": "fuse", "help": "the unfused baseline, for comparison"},
    "--name": {"metavar": "MODULE", "help": "the Verilog module's name (default: iqflow_top)"},
    "--frames": {"metavar": "N", "type": int, "help": "how many (default: all of a file, or 100 generated)"},
    "--format": {"metavar": "F", "help": "cu8, cs8, cs16, cf32 or npy, if the file's name does not say"},
    "--level": {
        "metavar": "HOW",
        "help": "rms: scale each frame; raw: the model's units; codes; auto (default)",
    },
    "--on": {"metavar": "WHAT", "help": "golden (the default) or rtl"},
    "--logits": {"action": "store_true", "help": "with --json, give each frame's logits too"},
    "--weight-bits": {"metavar": "N", "type": int, "help": "2 to 8 (default: 8)"},
    "--activation-bits": {"metavar": "N", "type": int, "help": "2 to 8 (default: 8)"},
    "--per-tensor": {"action": "store_true", "help": "one weight scale for a layer, not one for each filter"},
    "--float-scales": {"action": "store_true", "help": "any scales, not powers of two; costs multipliers"},
    "--no-equalize": {"action": "store_false", "dest": "equalize", "help": "skip cross-layer equalization"},
    "--no-correct-bias": {"action": "store_false", "dest": "correct_bias", "help": "skip bias correction"},
}
# Where an argument means something else to one command.
_OWN_HELP = {
    ("quantize", "model"): "a float ONNX file",
    ("quantize", "--data"): "calibrate on this capture, .npy or .npz, not on generated signals",
    ("quantize", "--level"): "rms: scale each frame; raw: the model's units; auto (default)",
    ("quantize", "--out"): "an .onnx file, or a folder that gets model.onnx",
}

# The name, its function, what it does, its arguments, and an example.
_COMMANDS = (
    (
        "run",
        "run",
        "the whole flow; synthesizes only with --board",
        "--config --data --input --board",
        "--board ulx3s",
    ),
    ("train", "train", "train a quantized classifier", "--config --data", "--config small.toml -o small"),
    (
        "quantize",
        "quantize",
        "turn a float ONNX model into a quantized one",
        "model --data --weight-bits --activation-bits --per-tensor --float-scales --no-equalize "
        "--no-correct-bias --classes --format --level",
        "float.onnx --data frames.npz -o quantized.onnx",
    ),
    (
        "plan",
        "plan",
        "show the design that build would make, and why",
        "model --board --rate --latency --clock --pin --devices --no-fuse --input-format",
        "default --rate 1/32",
    ),
    (
        "build",
        "build",
        "compile a model into Verilog",
        "model --board --rate --latency --clock --pin --devices --no-fuse --classes --input-format --name",
        "default --rate 2.4MS/s --latency 10us -o out",
    ),
    (
        "sim",
        "simulate",
        "prove a build bit-exact and measure it",
        "folder --input --frames --format --level",
        "out --frames 1000",
    ),
    ("synth", "synthesize", "synthesize and route a build", "folder", "out"),
    (
        "classify",
        "classify",
        "say what is in a recording; MODEL may be a build folder",
        "model file --on --format --level --classes --input-format --logits",
        "default capture.cu8 --on rtl",
    ),
    ("explain", "explain", "show how a model is fused into stages", "model --input-format", "default"),
)
_WRITERS = ("run", "train", "quantize", "build")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="iqflow",
        description="Compiles quantized RF classifiers into bit-exact streaming FPGA pipelines.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, function, purpose, arguments, example in _COMMANDS:
        command = commands.add_parser(
            name,
            help=purpose,
            description=purpose,
            epilog=f"example: iqflow {name} {example}",
            argument_default=argparse.SUPPRESS,  # The defaults are the function's own.
            allow_abbrev=False,  # A new flag must not break an old abbreviation.
        )
        command.set_defaults(function=function)
        for argument in arguments.split():
            added = command.add_argument(argument, **_OPTIONS[argument])
            added.help = _OWN_HELP.get((name, argument), added.help)
        if name in _WRITERS:
            where = _OWN_HELP.get((name, "--out"), "where to write" + " (default: out)" * (name == "run"))
            command.add_argument("-o", "--out", metavar="DIR", required=name != "run", help=where)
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
