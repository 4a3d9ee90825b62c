import sys

from iqflow.cli import main

sys.exit(main())
