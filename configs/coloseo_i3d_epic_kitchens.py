_base_ = [
    '_base_/datasets/epic_kitchens.py',
    '_base_/backbones/i3d.py',
    '_base_/methods/coloseo.py',
    '_base_/schedules/coloseo.py',
]
optim_wrapper = dict(optimizer=dict(lr=0.001))
