# RPL: reciprocal point learning.
method = dict(streams=['joint'], head=dict(type='RPLHead', temperature=1.0))
scorer = dict(type='SoftMax')
