# CNE velocity: CrossMMD's network, scored by the velocity stream's nearest-neighbour distance.
_base_ = 'crossmmd.py'
scorer = dict(type='CNE', streams=2)
