"""Unsupervised domain adaptation: recognizers that also train on unlabelled target clips."""
