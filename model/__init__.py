"""Signals and datasets, Brevitas networks, training, evaluation and export."""
