"""Clip stores and videos, and the sides, domains and class splits that a run draws from them."""
