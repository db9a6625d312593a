# OVANet: unknown where the nearest class's judge says so.
method = dict(type='OVANet', streams=['joint'], head=dict(type='OneVsAllHead'))
scorer = dict(type='Margin', threshold=dict(type='constant'))
