# The default recipe: frame-order label augmentation, and the distance to a class's nearest variant.
method = dict(type='Variants', streams=['joint'], head=dict(type='SplitCosineHead'))
scorer = dict(type='VariantDistance')
# For `fit`: its backbone, and the fraction of a score's variance that an ensemble averages away.
default_backbone = 'motion'
network_variance = 0.1
