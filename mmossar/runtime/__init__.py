"""The model file and its predictions, with NumPy and ONNX Runtime. Nothing here imports torch."""

from mmossar.runtime.clusters import Group
from mmossar.runtime.detector import Detector
from mmossar.runtime.explanations import Difference, Explanation
from mmossar.runtime.model import Model, PeopleDropped, load
from mmossar.runtime.predictions import Event, Prediction, Span
from mmossar.runtime.stream import Stream

__all__ = [
    'Detector',
    'Difference',
    'Event',
    'Explanation',
    'Group',
    'Model',
    'PeopleDropped',
    'Prediction',
    'Span',
    'Stream',
    'load',
]
