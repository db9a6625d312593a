"""The model file and its predictions, with NumPy and ONNX Runtime. Nothing here imports torch."""

from mmossar.runtime.clusters import Group
from mmossar.runtime.explanations import Difference, Explanation
from mmossar.runtime.model import Model, PeopleDropped, load
from mmossar.runtime.predictions import Prediction, Span
from mmossar.runtime.stream import Stream

__all__ = [
    'Difference',
    'Explanation',
    'Group',
    'Model',
    'PeopleDropped',
    'Prediction',
    'Span',
    'Stream',
    'load',
]
