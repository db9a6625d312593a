_base_ = [
    '_base_/datasets/ucf_olympic.py',
    '_base_/backbones/i3d.py',
    '_base_/methods/coloseo.py',
    '_base_/schedules/coloseo.py',
]
