# TA3N with OSVM.
method = dict(type='TA3N', streams=['joint'], head=dict(type='LinearHead', std=0.001))
scorer = dict(type='OSVM')
