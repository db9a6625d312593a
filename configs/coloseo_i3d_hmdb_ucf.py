_base_ = [
    '_base_/datasets/hmdb_ucf.py',
    '_base_/backbones/i3d.py',
    '_base_/methods/coloseo.py',
    '_base_/schedules/coloseo.py',
]
