# COLOSEO with clip-order prediction in place of its temporal triplet.
_base_ = 'coloseo.py'

method = dict(order='prediction')
