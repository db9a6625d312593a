# TA2N with OSVM.
_base_ = 'source_only.py'
method = dict(type='TA2N')
