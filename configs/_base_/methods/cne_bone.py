# CNE bone: CrossMMD's network, scored by the bone stream's nearest-neighbour distance.
_base_ = 'crossmmd.py'
scorer = dict(type='CNE', streams=1)
