# Tempo's schedule. Few clips are repeated until the run has `min_steps` steps.
_base_ = '../runtime.py'

transforms = dict(
    _delete_=True,
    resize=dict(type='Resample', frames=24),
    condition=None,
    standardise=dict(type='Standardise'),
    bones=dict(type='VaryBones'),
    rotate=dict(type='Rotate', angle=0.3),
)
batch_size = 32
train_cfg = dict(by_epoch=True, max_epochs=20, min_steps=700)
optim_wrapper = dict(optimizer=dict(type='AdamW', lr=5e-3, weight_decay=0.05, fused=True))
param_scheduler = [dict(type='OneCycleLR', by_epoch=False)]
default_hooks = dict(logger=dict(interval=100), checkpoint=dict(interval=10))
