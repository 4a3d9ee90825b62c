"""Reads ONNX files into the graph, and writes added quantizers back into them."""
