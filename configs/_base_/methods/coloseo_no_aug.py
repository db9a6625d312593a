# COLOSEO without its contrastive loss between target augmentations.
_base_ = 'coloseo.py'

method = dict(aug=0)
