# COLOSEO without its supervised contrastive loss.
_base_ = 'coloseo.py'

method = dict(sup=0)
