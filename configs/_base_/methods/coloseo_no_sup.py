# COLOSEO without its sup loss.
_base_ = 'coloseo.py'

method = dict(sup=0)
