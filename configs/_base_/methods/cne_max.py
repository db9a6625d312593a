# CNE max: CrossMMD's network, scored by the maximum of the streams' distances.
_base_ = 'crossmmd.py'
scorer = dict(type='CNE', streams='max')
