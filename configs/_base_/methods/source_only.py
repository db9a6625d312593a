# No adaptation: the baselines' network, with a threshold on the maximum probability (OSVM).
method = dict(type='SourceOnly', streams=['joint'], head=dict(type='LinearHead', std=0.001))
scorer = dict(type='OSVM')
