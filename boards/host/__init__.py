"""The computer's side of a board: loading a bitstream, and talking to the shell."""
