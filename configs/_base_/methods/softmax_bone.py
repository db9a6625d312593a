# SoftMax bone: CrossMMD's network, scored by the bone stream's maximum probability alone.
_base_ = 'crossmmd.py'
scorer = dict(type='SoftMax', stream=1)
