"""Post-training quantization: from a float ONNX model and calibration frames to QONNX."""
