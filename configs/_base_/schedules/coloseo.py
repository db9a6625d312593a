# COLOSEO's published schedule, for each of its two stages.
_base_ = '../runtime.py'

batch_size = 16  # of each domain, on all ranks together
train_cfg = dict(by_epoch=True, max_epochs=50)
optim_wrapper = dict(
    optimizer=dict(type='SGD', lr=0.01, momentum=0.9, weight_decay=1e-4),
    paramwise_cfg=dict(custom_keys=dict(backbones=dict(lr_mult=0.1))),
)
param_scheduler = [dict(type='CosineAnnealingLR', eta_min=0)]
