import sys

from iqflow.cli import run_process

sys.exit(run_process())
