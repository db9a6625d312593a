# COLOSEO without its aug loss.
_base_ = 'coloseo.py'

method = dict(aug=0)
