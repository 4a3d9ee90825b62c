"""iqflow within other tools. Each module imports its tool, which iqflow itself does not need."""

from pathlib import Path

GRC_BLOCKS = Path(__file__).parent / "grc"  # For GNU Radio Companion's GRC_BLOCKS_PATH.
