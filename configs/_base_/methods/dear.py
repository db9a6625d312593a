# DEAR: evidential uncertainty.
method = dict(
    streams=['joint'], head=dict(type='EvidentialHead', std='auto', pretrain=0.1), clip_grad=40
)
scorer = dict(type='Evidence')
