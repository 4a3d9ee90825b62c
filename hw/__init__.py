"""The plan, the Amaranth components and the Verilog. Nothing here loads torch."""
