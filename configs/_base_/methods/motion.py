# Fine-tuning with frame-order label augmentation, and the distance to a class's nearest variant.
method = dict(type='Variants', streams=['joint'], head=dict(type='CosineHead'))
scorer = dict(type='VariantDistance')
# For `fit`: its backbone, and that out-of-fold scores shrink to an ensemble's spread.
default_backbone = 'motion'
shrink_scores = True
