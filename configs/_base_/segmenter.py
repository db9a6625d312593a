# The segmenter that `fit` trains for `detect`. The option `segmenter.KEY` overrides a key.
_base_ = 'runtime.py'

data = dict(frames=64)
backbone = dict(type='CausalTCN', dilations=[1, 2, 4, 8, 16])
method = dict(type='FrameLabels', streams=['joint'], head=dict(type='LinearHead', std=0.05))
scorer = dict(type='SoftMax')
transforms = dict(_delete_=True, condition=None)
batch_size = 16
train_cfg = dict(by_epoch=True, max_epochs=1, min_steps=300)
optim_wrapper = dict(optimizer=dict(type='AdamW', lr=6e-3, weight_decay=0.05, fused=True))
param_scheduler = [dict(type='OneCycleLR', by_epoch=False)]
