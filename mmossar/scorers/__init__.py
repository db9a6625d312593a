"""Post-hoc scorers, from a network's outputs to a class and a score, and threshold rules."""

from mmossar.scorers.base import Scorer

__all__ = ['Scorer']
