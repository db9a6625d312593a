# AdaBN with OSVM.
_base_ = 'source_only.py'
method = dict(type='AdaBN')
