# CrossMMD: the ensemble, with an MMD loss between its streams.
_base_ = 'ensemble.py'
method = dict(losses=dict(mmd=dict(type='CrossMMD', weight=0.1)))
