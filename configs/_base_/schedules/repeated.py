# `short`, with few clips repeated until the run has `min_steps` steps.
_base_ = 'short.py'

train_cfg = dict(min_steps=420)
