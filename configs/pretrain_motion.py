# Rebuilds the motion encoder's shipped weights, which are this run's final.pth. It needs no data.
_base_ = '_base_/runtime.py'

data = dict(type='GeneratedMotions', clips=192, style=0.7)
backbone = dict(type='Motion', weights=None, all_joints=False, dropout=0.05, jitter=0.1)
method = dict(type='MotionPretraining', streams=['joint'], head=dict(type='LinearHead'))
scorer = dict(type='SoftMax')
transforms = dict(_delete_=True, resize=dict(type='ResampleActive', train_share=0.9, warp=0))
batch_size = 192
train_cfg = dict(by_epoch=True, max_epochs=20, min_steps=2500)
optim_wrapper = dict(optimizer=dict(type='AdamW', lr=3e-3, weight_decay=0.05, fused=True))
param_scheduler = [dict(type='OneCycleLR', by_epoch=False, pct_start=0.1)]
default_hooks = dict(logger=dict(interval=200))
