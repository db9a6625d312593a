# `backbone.name` chooses any other image network of timm.
backbone = dict(
    type='Timm',
    name='resnet18.a1_in1k',
    transforms=dict(jitter=dict(type='Jitter'), flip=dict(type='Flip')),
)
