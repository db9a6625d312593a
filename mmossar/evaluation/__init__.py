"""Open-set and adaptation metrics, and their curves, on NumPy arrays."""

from mmossar.evaluation.catalogue import register_metric
from mmossar.evaluation.curves import oscr_curve, pr_curve, roc_curve
from mmossar.evaluation.metrics import open_set_metrics

__all__ = ['open_set_metrics', 'oscr_curve', 'pr_curve', 'register_metric', 'roc_curve']
