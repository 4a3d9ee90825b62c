"""The ways of making products. Each turns a step's operands into one sum per position and output."""
