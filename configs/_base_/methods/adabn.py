# AdaBN with OSVM.
method = dict(type='AdaBN', streams=['joint'], head=dict(type='LinearHead', std=0.001))
scorer = dict(type='OSVM')
