# What every schedule starts from.
transforms = dict(
    centre=dict(type='Centre'),
    resize=dict(type='CropResize'),
    condition=None,  # where a fragment from conditions/ acts
    rotate=dict(type='Rotate', angle=0.3),
)
randomness = dict(seed=1)
amp = False  # bfloat16

default_hooks = dict(
    logger=dict(type='LoggerHook', interval=20, ignore_last=False),
    checkpoint=dict(type='SaveProgressHook', interval=1),
)
visualizer = dict(
    type='Visualizer',
    vis_backends=[dict(type='LocalVisBackend'), dict(type='TensorboardVisBackend')],
)
log_level = 'INFO'
