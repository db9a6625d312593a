# Rebuilds the motion encoder's shipped weights, which are this run's final.pth. It needs no data.
_base_ = '_base_/runtime.py'

data = dict(type='GeneratedMotions', clips=160, style=0.6)
backbone = dict(type='Motion', weights=None, all_joints=False, dropout=0.05, jitter=0.1)
method = dict(type='MotionPretraining', streams=['joint'], head=dict(type='LinearHead'))
scorer = dict(type='SoftMax')
transforms = dict(_delete_=True, resize=dict(type='ResampleActive', train_share=0.9, warp=0))
batch_size = 160
train_cfg = dict(by_epoch=True, max_epochs=20, min_steps=6000)
optim_wrapper = dict(optimizer=dict(type='Orthogonal', lr=4e-3, weight_decay=0.05))
param_scheduler = [
    dict(type='OneCycleLR', by_epoch=False, pct_start=0.03, anneal_strategy='linear')
]
default_hooks = dict(logger=dict(interval=200))
