_base_ = [
    '_base_/datasets/arid_kth_resnet18.py',
    '_base_/backbones/stored.py',
    '_base_/methods/coloseo.py',
    '_base_/schedules/coloseo.py',
]
