# SoftMax velocity: CrossMMD's network, scored by the velocity stream's maximum probability alone.
_base_ = 'crossmmd.py'
scorer = dict(type='SoftMax', stream=2)
