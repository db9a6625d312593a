# LogitNorm: cross-entropy on logits of constant length, scored by the maximum probability.
method = dict(streams=['joint'], head=dict(type='LogitNormHead', temperature=0.04))
scorer = dict(type='SoftMax')
