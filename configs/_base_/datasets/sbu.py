# SBU Kinect Interaction (Yun et al., CVPR Workshops 2012): two people. Its five folds are by
# pair, so the same people are in training and in testing.
# The splits are seeded random draws. Tune on dev1-dev5, and publish report1-report5.
data = dict(
    store='sbu',
    layout=dict(
        joints=[
            'head', 'neck', 'torso', 'left_shoulder', 'left_elbow', 'left_hand', 'right_shoulder',
            'right_elbow', 'right_hand', 'left_hip', 'left_knee', 'left_foot', 'right_hip',
            'right_knee', 'right_foot',
        ],
        parents=[1, 2, -1, 1, 3, 4, 1, 6, 7, 2, 9, 10, 2, 12, 13],
        dims=3,
        axes='x y z',
    ),
    people=2,
    frames=32,
    protocol='fold1',
    protocols=dict(
        fold1=dict(train='fold1_train', test='fold1_val'),
        fold2=dict(train='fold2_train', test='fold2_val'),
        fold3=dict(train='fold3_train', test='fold3_val'),
        fold4=dict(train='fold4_train', test='fold4_val'),
        fold5=dict(train='fold5_train', test='fold5_val'),
    ),
    split='dev1',
    splits={
        'dev1': dict(known=[0, 1, 4, 5, 7]),
        'dev2': dict(known=[2, 3, 4, 5, 7]),
        'dev3': dict(known=[0, 1, 2, 3, 5]),
        'dev4': dict(known=[1, 2, 4, 6, 7]),
        'dev5': dict(known=[1, 3, 4, 5, 7]),
        'report1': dict(known=[1, 3, 5, 6, 7]),
        'report2': dict(known=[0, 1, 2, 3, 4]),
        'report3': dict(known=[0, 2, 3, 4, 7]),
        'report4': dict(known=[0, 1, 2, 6, 7]),
        'report5': dict(known=[0, 1, 3, 5, 7]),
    },
    classes=list(range(8)),
    names=[
        'approaching', 'departing', 'kicking', 'pushing', 'shaking_hands', 'hugging', 'exchanging',
        'punching',
    ],
)  # fmt: skip
