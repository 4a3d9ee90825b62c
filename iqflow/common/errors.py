"""The errors that users are meant to read. Only the command line catches them."""


class IqflowError(Exception):
    """A failure whose message names the cause and the way out."""

    exit_code = 1


class InputError(IqflowError):
    """A file, flag or request cannot be used as it is."""

    exit_code = 2


class ToolError(IqflowError):
    """An outside program is missing or has failed."""

    exit_code = 3
