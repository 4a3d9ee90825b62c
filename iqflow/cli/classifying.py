"""Describes the commands that say what is in a recording."""

from iqflow.cli.command import (
    BAUD,
    CLASSES,
    FORMAT,
    INPUT_FORMAT,
    INPUT_RMS,
    LENGTH,
    LEVEL,
    SIGNALS,
    TIMEOUT,
    UNKNOWN,
    WEIGHTS,
    Argument,
    Command,
    switch,
)

_RECEIVER = (
    Argument("--frequency", "HZ", "tune a live receiver, as in 433.92M; --sample-rate sets its rate"),
    Argument("--rf-gain", "DB", "a live receiver's gain (default: as it is)", type=float),
    Argument("--samples", "N", "stop after so many from a live receiver", type=int),
    Argument(
        "--patience",
        "SECONDS",
        "stop once it has been silent so long (default: 10; inf for never)",
        type=float,
    ),
)

COMMANDS = (
    Command(
        "classify",
        "classify",
        "say what is in a recording",
        (
            Argument("model", "MODEL", "a QONNX file, a shipped model's name, or a build folder"),
            Argument(
                "file", "FILE", "a capture, .npy frames, - for a pipe, or a receiver's URL as in monitor"
            ),
            Argument(
                "--on", "WHAT", "golden (the default), rtl, a serial port, or shell for a simulated board"
            ),
            Argument("-o --out", "FILE", "write the timeline as .csv, .json or .sigmf-meta"),
            Argument("--shift", "F", "the signal's distance from the centre, such as 48k or --shift=-0.1"),
            Argument("--decimate", "N", "keep one sample in N, after filtering", type=int),
            Argument("--sample-rate", "RATE", "such as 250k, if the file does not say"),
            switch("--no-bursts", "cut the file into frames as it is, with no search and no tuning"),
            UNKNOWN,
            FORMAT,
            LEVEL,
            INPUT_RMS,
            switch("--no-dc-removal", "keep the recording's DC offset"),
            CLASSES,
            INPUT_FORMAT,
            LENGTH,
            switch("--logits", "with --json, give each frame's logits too; implies --no-bursts"),
            *_RECEIVER,
            WEIGHTS,
            BAUD,
            TIMEOUT,
        ),
        "air capture_250k.cu8 -o bursts.csv",
    ),
    Command(
        "monitor",
        "monitor",
        "find and name every signal in a band, and print each event as it happens",
        (
            Argument("model", "MODEL", "a QONNX file, a shipped model's name, or a build folder"),
            Argument(
                "source",
                "SOURCE",
                "a recording, - for a pipe, radio for a board's own, rtl_tcp://HOST:PORT, zmq://HOST:PORT, "
                "zmq-pull://HOST:PORT or soapy://driver=NAME",
            ),
            Argument(
                "--on", "WHAT", "golden (the default), rtl, a serial port, or shell for a simulated board"
            ),
            Argument("-o --out", "FILE", "write the events as .csv, .json or .sigmf-meta"),
            SIGNALS,
            UNKNOWN,
            FORMAT,
            Argument("--sample-rate", "RATE", "such as 2.4M, if the file does not say"),
            Argument("--gain", "DB", "applied before the samples become 12-bit codes", type=float),
            *_RECEIVER,
            WEIGHTS,
            BAUD,
            TIMEOUT,
        ),
        "air-fast band_2400k.cu8 -o events.csv",
        streams=True,
    ),
)
