# ARPL: adversarial reciprocal point learning.
method = dict(streams=['joint'], head=dict(type='ARPLHead', std='auto'))
scorer = dict(type='MaxLogit')
