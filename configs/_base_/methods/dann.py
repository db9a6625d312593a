# DANN with OSVM.
method = dict(type='DANN', streams=['joint'], head=dict(type='LinearHead', std=0.001))
scorer = dict(type='OSVM')
