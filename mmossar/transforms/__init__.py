"""Preprocessing and augmentation of a whole batch, as modules that are random only in training."""
