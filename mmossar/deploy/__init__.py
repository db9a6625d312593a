"""ONNX export: one graph from raw keypoints to a prediction."""
