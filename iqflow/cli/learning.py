"""The commands that deal with datasets and training."""

from iqflow.cli.command import OUT, Argument, Command

COMMANDS = (
    Command(
        "train",
        "train",
        "train a quantized classifier",
        (
            Argument("--config", "FILE", "train by this TOML recipe"),
            Argument("--data", "FILE", "train on these labelled frames, not on generated ones"),
            OUT,
        ),
        "--config small.toml -o small",
    ),
)
