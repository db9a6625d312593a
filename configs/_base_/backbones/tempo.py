backbone = dict(type='Tempo')
default_schedule = 'tempo'  # for `fit` and `adapt`
