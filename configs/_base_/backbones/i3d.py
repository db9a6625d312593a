# Training starts from the Kinetics weights in $MMOSSAR_DATA (docs/video.md).
backbone = dict(
    type='I3D',
    weights='rgb_imagenet.pt',
    transforms=dict(jitter=dict(type='Jitter'), flip=dict(type='Flip')),
)
