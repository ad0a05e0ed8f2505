"""A bundle as an ONNX file or a Space."""
