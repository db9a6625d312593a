"""Tables of poses: from a header and batches of rows to recordings."""
