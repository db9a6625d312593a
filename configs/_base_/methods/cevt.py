# CEVT: rejects a clip whose entropy exceeds its class's threshold.
method = dict(type='CEVT', streams=['joint'], head=dict(type='EntropyHead', std=0.001))
scorer = dict(type='Margin', threshold=dict(type='constant'))
