"""Pose estimators: the frames of a video in, each frame's poses out."""

from mmossar.poses.estimators.base import PoseEstimator

__all__ = ['PoseEstimator']
