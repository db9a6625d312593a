# CEVT: unknown where the entropy passes the class's cut.
method = dict(type='CEVT', streams=['joint'], head=dict(type='EntropyHead', std=0.001))
scorer = dict(type='Margin', threshold=dict(type='constant'))
