# OSBP: unknown where its extra class wins.
method = dict(type='OSBP', streams=['joint'], head=dict(type='ExtraClassHead'))
scorer = dict(type='Margin', threshold=dict(type='constant'))
