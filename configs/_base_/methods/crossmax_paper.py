# CrossMax as its paper writes it. `crossmax` follows the authors' code.
_base_ = 'crossmax.py'
method = dict(losses=dict(mmd=dict(weight=0.05, source='features', octave=0)))
scorer = dict(k=1, form='paper')
