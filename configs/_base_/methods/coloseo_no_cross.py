# COLOSEO without its cross-domain contrastive loss.
_base_ = 'coloseo.py'

method = dict(cross=0)
