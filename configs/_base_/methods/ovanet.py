# OVANet: unknown where the nearest class's one-vs-all classifier says so.
method = dict(type='OVANet', streams=['joint'], head=dict(type='OneVsAllHead'))
scorer = dict(type='Margin', threshold=dict(type='constant'))
