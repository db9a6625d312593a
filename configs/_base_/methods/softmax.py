# SoftMax: cross-entropy on the joints, scored by the maximum probability.
method = dict(streams=['joint'], head=dict(type='LinearHead'))
scorer = dict(type='SoftMax')
