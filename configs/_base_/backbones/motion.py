backbone = dict(type='Motion', weights='shipped')
default_schedule = 'motion'  # for `fit` and `adapt`
