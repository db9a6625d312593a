"""Auxiliary losses. Each takes ``Outputs`` and labels, gathered from all ranks."""
