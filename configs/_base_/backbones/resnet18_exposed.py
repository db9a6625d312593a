# For domains that differ in lighting: each clip's exposure is normalised first.
backbone = dict(
    type='Timm',
    name='resnet18.a1_in1k',
    transforms=dict(expose=dict(type='Expose'), jitter=dict(type='Jitter'), flip=dict(type='Flip')),
)
