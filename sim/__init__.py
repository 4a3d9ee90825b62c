"""cocotb testbenches, Verilator runs and measurement."""
