# The baseline of `mmossar measure --events`, on the segmenter's features and recordings.
_base_ = 'segmenter.py'

backbone = dict(_delete_=True, type='DilatedTCN', layers=5, dropout=0.2)
method = dict(type='MultiStage', stages=2)
batch_size = 12
data = dict(frames=96)
train_cfg = dict(min_steps=600)
optim_wrapper = dict(optimizer=dict(lr=4e-3))
