# The default of `adapt`: a new network learns the target's neighbourhoods and orders in time.
method = dict(type='Neighbourhoods', streams=['joint'], head=dict(type='CosineHead'))
scorer = dict(type='RootDistance')
