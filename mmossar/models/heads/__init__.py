"""A head turns one stream's features into logits, and defines the loss that trains them."""

from mmossar.models.heads.base import Head

__all__ = ['Head']
