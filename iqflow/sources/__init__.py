"""Receivers on the network or on USB, as sources of raw samples that may stall, skip or go away."""
