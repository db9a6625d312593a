"""Errors, atomic files, argument checks, optional imports and a plain registry."""
