# DANN, rejecting by the maximum softmax probability (OSVM).
_base_ = 'source_only.py'
method = dict(type='DANN')
