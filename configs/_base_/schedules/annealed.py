# The adaptation baselines' published schedule.
_base_ = 'coloseo.py'

batch_size = 32
optim_wrapper = dict(optimizer=dict(lr=0.03, nesterov=True), clip_grad=dict(max_norm=20))
param_scheduler = [dict(type='AnnealedLR', by_epoch=False)]
