"""The commands that take a model to Verilog and to a bitstream."""

from iqflow.cli.command import (
    BAUD,
    BOARD,
    CLASSES,
    FOLDER,
    FORMAT,
    INPUT_FORMAT,
    INPUT_RMS,
    LENGTH,
    LEVEL,
    MODEL,
    OUT,
    SIGNALS,
    TIMEOUT,
    UNKNOWN,
    WEIGHTS,
    Argument,
    Command,
    switch,
)

_GOAL = (
    BOARD,
    Argument("--rate", "R", "the least rate: samples per clock (1/16, 0.25), or 2.4MS/s, or max"),
    Argument("--latency", "L", "the longest latency: 400cycles or 5us"),
    Argument("--clock", "MHZ", "turns seconds into cycles (default: the board's)", type=float),
    Argument(
        "--pin",
        "STAGE=FOLD",
        "fix a stage's PE x SIMD x taps per cycle, as in conv2=4x8x3; may be repeated",
        action="append",
        dest="pins",
    ),
)
_SPLIT_HOST = switch("--split-host", "leave a head or tail that hardware cannot run to the host, as ONNX")
_STRUCTURE = (
    Argument("--devices", "N", "spread over up to N such boards (default: 1)", type=int),
    switch("--no-fuse", "an unfused baseline, for comparison: the one whose steps take turns"),
    switch("--overlap", "with --no-fuse: the baseline whose steps overlap, with batch norm folded"),
    _SPLIT_HOST,
)
_MONITOR = switch("--monitor", "a spectrum monitor around the model; --rate is then the receiver's"), SIGNALS
_BUS = (
    switch("--loadable", "keep the parameters in RAM, so that `iqflow weights` can replace them"),
    switch("--shifts-only", "with --loadable: smaller, but only for models whose scales are powers of two"),
    switch("--registers", "add the AXI4-Lite port that a loadable design has anyway"),
)
_INPUT = Argument("--input", "FILE", "simulate on this capture, not on generated frames")

COMMANDS = (
    Command(
        "run",
        "run",
        "the whole flow; synthesizes only with --board",
        (
            Argument("--config", "FILE", "first train by this TOML recipe"),
            Argument("--data", "FILE", "first train on these labelled frames"),
            _INPUT,
            BOARD,
            switch("--monitor", "build a spectrum monitor, by default around air-fast"),
            Argument("-o --out", "DIR", "where to write (default: out)"),
        ),
        "--board ulx3s",
    ),
    Command(
        "quantize",
        "quantize",
        "turn a float ONNX model into a quantized one",
        (
            Argument("model", "MODEL", "a float ONNX file"),
            Argument("--data", "FILE", "calibrate on this capture, .npy or .npz, not on generated signals"),
            Argument("--weight-bits", "N", "2 to 8 (default: 8)", type=int),
            Argument("--activation-bits", "N", "2 to 12 (default: 8)", type=int),
            Argument("--input-bits", "N", "2 to 16; above 8 a code takes two bytes (default: 8)", type=int),
            switch("--per-tensor", "one weight scale for a layer, not one for each filter"),
            switch("--float-scales", "any scales, not powers of two; costs multipliers"),
            switch("--no-equalize", "skip cross-layer equalization"),
            switch("--no-correct-bias", "skip bias correction"),
            CLASSES,
            FORMAT,
            Argument("--level", "HOW", "rms: scale each frame; raw: the model's units; auto (default)"),
            INPUT_RMS,
            LENGTH,
            Argument("-o --out", "DIR", "an .onnx file, or a folder that gets model.onnx", required=True),
        ),
        "float.onnx --data frames.npz -o quantized.onnx",
    ),
    Command(
        "explain",
        "explain",
        "show how a model is fused into stages",
        (MODEL, INPUT_FORMAT, LENGTH),
        "default",
    ),
    Command(
        "plan",
        "plan",
        "show the design that build would make, and why",
        (MODEL, *_GOAL, *_STRUCTURE, *_MONITOR, *_BUS, INPUT_FORMAT, INPUT_RMS, LENGTH),
        "default --rate 1/32",
    ),
    Command(
        "build",
        "build",
        "compile a model into Verilog",
        (
            MODEL,
            *_GOAL,
            *_STRUCTURE,
            *_MONITOR,
            *_BUS,
            UNKNOWN,
            CLASSES,
            INPUT_FORMAT,
            INPUT_RMS,
            LENGTH,
            Argument("--name", "MODULE", "the Verilog module's name (default: iqflow_top)"),
            OUT,
        ),
        "default --rate 2.4MS/s --latency 10us -o out",
    ),
    Command(
        "weights",
        "weights",
        "turn a model into the writes that load it into a loadable build",
        (
            FOLDER,
            MODEL,
            Argument("-o --out", "FILE", "gets an ADDRESS VALUE in hexadecimal on each line"),
            Argument(
                "--on", "PORT", "load it into the board on this serial port, or shell for a simulated one"
            ),
            BAUD,
            TIMEOUT,
        ),
        "out retrained.onnx -o weights.txt",
    ),
    Command(
        "tune",
        "tune",
        "build the best of several plans, as synthesis measures them",
        (
            MODEL,
            *_GOAL,
            Argument("--candidates", "N", "how many plans to measure (default: 3)", type=int),
            _SPLIT_HOST,
            CLASSES,
            INPUT_FORMAT,
            INPUT_RMS,
            LENGTH,
            OUT,
        ),
        "default --rate 2.4MS/s -o out",
    ),
    Command(
        "sim",
        "simulate",
        "verify that a build is bit-exact, and measure it",
        (
            FOLDER,
            _INPUT,
            Argument("--frames", "N", "how many (default: all of a file, or 100 generated)", type=int),
            FORMAT,
            LEVEL,
            switch("--netlist", "synthesize, and simulate the netlist too, on the first few frames"),
            switch("--waves", "write waves.fst: three frames, from the first wrong one if there is one"),
            WEIGHTS,
        ),
        "out --frames 1000",
    ),
    Command(
        "synth",
        "synthesize",
        "synthesize and route a build, and make its bitstream",
        (
            FOLDER,
            switch("--core-only", "route the bare core, and make no bitstream"),
            Argument(
                "--radio",
                "BITS",
                "add the radio front end, for I and Q of 8 to 16 bits (a monitor has 12)",
                type=int,
            ),
            Argument("--seeds", "N", "keep the best of N routings", type=int),
            Argument("--max-clock", "MHZ", "a ceiling for the bitstream's clock", type=float),
        ),
        "out",
    ),
    Command(
        "export",
        "export",
        "write a testbench, a FuseSoC file, constraints and a Vivado script",
        (
            FOLDER,
            Argument("--frames", "N", "in the testbench (default: 4)", type=int),
            Argument(
                "--radio", "BITS", "add a module with the front end, for I and Q of 8 to 16 bits", type=int
            ),
            Argument("-o --out", "DIR", "where to write (default: the build's export folder)"),
        ),
        "out -o ip",
    ),
)
