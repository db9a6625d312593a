# The default of `adapt`: a new network learns the target's neighbourhoods and orders in time.
method = dict(type='Neighbourhoods', streams=['joint'], head=dict(type='CosineHead'))
# The source's spread says little of the target's, so the covariance is shrunk to almost a sphere.
scorer = dict(type='RootDistance', shrinkage=30)
