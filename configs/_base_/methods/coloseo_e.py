# COLOSEO-E: entropy, not a prototype, chooses the target clips that are pseudo-labelled unknown.
_base_ = 'coloseo.py'

method = dict(reject='entropy')
