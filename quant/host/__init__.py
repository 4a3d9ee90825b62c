"""Leaves the ends of a graph that hardware cannot run to the host."""
