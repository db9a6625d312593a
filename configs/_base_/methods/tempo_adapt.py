# The default of `adapt`: self-training on the target's cluster pseudo-labels and frame orders.
method = dict(type='Neighbourhoods', streams=['joint'], head=dict(type='CosineHead'))
# The source's covariance says little of the target's, so it is shrunk to almost isotropic.
scorer = dict(type='RootDistance', shrinkage=30)
