"""The policy as a value, and its files for SB3, ONNX and torch.export."""
