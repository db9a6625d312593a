# CNE min: CrossMMD's network, scored by the minimum of the streams' distances.
_base_ = 'crossmmd.py'
scorer = dict(type='CNE', streams='min')
