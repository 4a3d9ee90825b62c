"""QONNX import, the graph and its passes, integer stages and the golden model."""
