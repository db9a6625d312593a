# Fine-tuning with frame-order label augmentation, and the distance to a class's nearest variant.
method = dict(type='Variants', streams=['joint'], head=dict(type='SplitCosineHead'))
scorer = dict(type='VariantDistance')
default_backbone = 'motion'  # for `fit`
