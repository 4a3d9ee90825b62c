"""The whole shell in Verilator, behind a pseudo-terminal."""
