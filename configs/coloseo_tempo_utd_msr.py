_base_ = [
    '_base_/datasets/utd_msr.py',
    '_base_/backbones/tempo.py',
    '_base_/methods/coloseo.py',
    '_base_/schedules/tempo.py',
]
method = dict(freeze_norm=False)
train_cfg = dict(min_steps=260)
