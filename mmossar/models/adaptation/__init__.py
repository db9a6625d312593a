"""Recognizers that also learn from a target domain's unlabelled clips."""
