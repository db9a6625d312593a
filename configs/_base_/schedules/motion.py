# Fine-tuning of the pretrained motion encoder.
_base_ = '../runtime.py'

transforms = dict(
    _delete_=True,
    resize=dict(type='ResampleActive', frames=24, train_share=0.6),
    condition=None,
    bones=dict(type='VaryBones'),
)
batch_size = 32
train_cfg = dict(by_epoch=True, max_epochs=10, min_steps=220)
optim_wrapper = dict(optimizer=dict(type='AdamW', lr=5e-3, weight_decay=0.05, fused=True))
param_scheduler = [dict(type='OneCycleLR', by_epoch=False)]
default_hooks = dict(logger=dict(interval=100), checkpoint=dict(interval=10))
# For `fit`: a few dozen clips are soon overfitted, and where nothing is pretrained it takes longer.
steps_per_clip = 3
no_body = dict(steps_per_clip=12, train_cfg=dict(min_steps=400))
