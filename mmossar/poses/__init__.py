"""Recordings, clips, and the one way from the first to the second."""
