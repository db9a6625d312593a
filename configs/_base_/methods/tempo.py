# Frame-order label augmentation, and the distance to the nearest class mean.
method = dict(type='TimeOrder', streams=['joint'], head=dict(type='CosineHead'))
scorer = dict(type='ClassDistance')
# For `fit`: its backbone, and that out-of-fold scores shrink to an ensemble's spread.
default_backbone = 'tempo'
shrink_scores = True
