"""Simulation of the netlist that synthesis makes of a core."""
