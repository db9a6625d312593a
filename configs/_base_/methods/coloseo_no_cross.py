# COLOSEO without its cross loss.
_base_ = 'coloseo.py'

method = dict(cross=0)
