# COLOSEO: rejects a clip whose top class is the extra, unknown one.
method = dict(type='COLOSEO', streams=['joint'], head=dict(type='ExtraClassHead'))
scorer = dict(type='Margin', threshold=dict(type='constant'))
