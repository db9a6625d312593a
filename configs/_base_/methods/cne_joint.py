# CNE joint: CrossMMD's network, scored by the joint stream's nearest-neighbour distance.
_base_ = 'crossmmd.py'
scorer = dict(type='CNE', streams=0)
