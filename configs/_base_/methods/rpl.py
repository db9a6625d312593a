# RPL: reciprocal point learning.
method = dict(streams=['joint'], head=dict(type='RPLHead', temperature='auto', std='auto'))
scorer = dict(type='SoftMax')
