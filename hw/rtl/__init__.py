"""Amaranth components. They simulate as they are, and use vendor cells when given a `Cells` platform."""
