"""The commands that deal with boards."""

from iqflow.cli.command import BAUD, FOLDER, TIMEOUT, WEIGHTS, Argument, Command, switch

_PORT = Argument("port", "PORT", "a serial port, or shell for a simulated board")

COMMANDS = (
    Command(
        "boards",
        "list_boards",
        "list the boards, or show one's pins",
        (Argument("board", "NAME", "a board's name or file", nargs="?"),),
        "ulx3s",
    ),
    Command(
        "program",
        "program",
        "load a build's bitstream with openFPGALoader",
        (
            FOLDER,
            switch("--flash", "write the board's flash, so that it lasts"),
            Argument("--loader", "NAME", "openFPGALoader's name for the board, if not the usual one"),
        ),
        "out",
    ),
    Command(
        "probe",
        "probe",
        "check a board's model, and run its self-test",
        (FOLDER, _PORT, WEIGHTS, BAUD, TIMEOUT),
        "out /dev/ttyUSB0",
    ),
    Command(
        "listen",
        "listen",
        "read results from a board's radio front end",
        (
            FOLDER,
            _PORT,
            Argument("--frames", "N", "how many (default: until Ctrl-C)", type=int),
            WEIGHTS,
            BAUD,
            TIMEOUT,
        ),
        "out /dev/ttyUSB0 --frames 100",
    ),
    Command(
        "emulate",
        "emulate",
        "run a simulated board on a pseudo-terminal",
        (FOLDER, Argument("--noise", "SHARE", "of the line's bytes to lose or corrupt", type=float)),
        "out --noise 0.0001",
    ),
)
