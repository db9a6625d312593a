# COLOSEO without its temp loss.
_base_ = 'coloseo.py'

method = dict(temp=0)
