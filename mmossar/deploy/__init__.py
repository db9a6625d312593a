"""One ONNX graph from raw keypoints to a verdict."""

from mmossar.deploy.graph import build_graph
from mmossar.deploy.parity import check_graph

__all__ = ['build_graph', 'check_graph']
