# ARPL: adversarial reciprocal point learning.
method = dict(streams=['joint'], head=dict(type='ARPLHead'))
scorer = dict(type='MaxLogit')
