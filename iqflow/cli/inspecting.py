"""The commands that show how things stand."""

from iqflow.cli.command import FOLDER, Command

COMMANDS = (
    Command("report", "report", "write a page about a build and its measurements", (FOLDER,), "out"),
    Command("doctor", "doctor", "say which tools were found, and how to get the others", (), "--json"),
)
