# MCD-V: Monte Carlo dropout with voting.
method = dict(streams=['joint'], head=dict(type='DropoutHead', hidden=False, rate=0.1))
scorer = dict(type='MCDV')
