# COLOSEO-E: entropy, not a prototype, picks the target clips that teach the unknown class.
_base_ = 'coloseo.py'

method = dict(reject='entropy')
