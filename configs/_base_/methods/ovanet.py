# OVANet: rejects a clip by its predicted class's one-vs-all classifier.
method = dict(type='OVANet', streams=['joint'], head=dict(type='OneVsAllHead'))
scorer = dict(type='Margin', threshold=dict(type='constant'))
