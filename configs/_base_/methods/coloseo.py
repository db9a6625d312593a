# COLOSEO: unknown where its extra class wins.
method = dict(type='COLOSEO', streams=['joint'], head=dict(type='ExtraClassHead'))
scorer = dict(type='Margin', threshold=dict(type='constant'))
