# COLOSEO without its temporal loss.
_base_ = 'coloseo.py'

method = dict(temp=0)
