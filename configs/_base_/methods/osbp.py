# OSBP: rejects a clip whose top class is the extra, unknown one.
method = dict(type='OSBP', streams=['joint'], head=dict(type='ExtraClassHead'))
scorer = dict(type='Margin', threshold=dict(type='constant'))
