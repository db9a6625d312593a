# The same pairs as features from `mmossar extract` (docs/video.md), for the backbone `stored`.
_base_ = 'arid_kth.py'

data = dict(domains=dict(arid=dict(store='arid_resnet18'), kth=dict(store='kth_resnet18')))
