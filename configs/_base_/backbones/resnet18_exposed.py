# For domains that differ in light: each clip's exposure is evened out first.
backbone = dict(
    type='Timm',
    name='resnet18.a1_in1k',
    transforms=dict(expose=dict(type='Expose'), jitter=dict(type='Jitter'), flip=dict(type='Flip')),
)
