import sys

from iqflow.cli import program

sys.exit(program())
