"""Figures. Each function returns a Matplotlib ``Figure`` and leaves pyplot alone."""

from mmossar.visualization.embeddings import embedding_maps, tsne
from mmossar.visualization.scores import curves, histograms, overview
from mmossar.visualization.summaries import bars, lines, radars

__all__ = ['bars', 'curves', 'embedding_maps', 'histograms', 'lines', 'overview', 'radars', 'tsne']
