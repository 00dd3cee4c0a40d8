"""From an ONNX file to a typed graph."""
