"""JSON that has no schema, as the users of MediaPipe dump it."""
