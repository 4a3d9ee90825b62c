"""The command that says what is in a recording."""

from iqflow.cli.command import BAUD, CLASSES, FORMAT, INPUT_FORMAT, LEVEL, TIMEOUT, Argument, Command, switch

COMMANDS = (
    Command(
        "classify",
        "classify",
        "say what is in a recording",
        (
            Argument("model", "MODEL", "a QONNX file, a shipped model's name, or a build folder"),
            Argument("file", "FILE", "a capture, .npy frames, or - for a pipe"),
            Argument(
                "--on", "WHAT", "golden (the default), rtl, a serial port, or shell for a simulated board"
            ),
            FORMAT,
            LEVEL,
            CLASSES,
            INPUT_FORMAT,
            switch("--logits", "with --json, give each frame's logits too"),
            BAUD,
            TIMEOUT,
        ),
        "default capture.cu8 --on rtl",
    ),
)
