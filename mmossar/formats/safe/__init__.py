"""Loaders that run no code from a file, and trust no size that it declares."""
