backbone = dict(type='Motion', weights='shipped')
default_schedule = 'motion'  # for `fit` and `adapt`
# For `fit`: few clips teach no branch from scratch, and half the members stay mostly as they are.
few_shot = dict(
    steps_per_clip=12,
    backbone=dict(side=False),
    train_cfg=dict(min_steps=140),
    every_second=dict(backbone=dict(frozen=4)),
)
