# MCD with OSVM.
method = dict(type='MCD', streams=['joint'], head=dict(type='LinearHead', std=0.001))
scorer = dict(type='OSVM')
