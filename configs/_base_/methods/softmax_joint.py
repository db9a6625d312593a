# SoftMax joint: CrossMMD's network, scored by the joint stream's maximum probability alone.
_base_ = 'crossmmd.py'
scorer = dict(type='SoftMax', stream=0)
