"""Compiles quantized RF modulation classifiers into streaming FPGA pipelines."""
