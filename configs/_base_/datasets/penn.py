# Penn Action (Zhang, Zhu and Derpanis, ICCV 2013): 2-D joints in sports video, with no subjects.
# The splits are seeded random draws. Tune on dev1-dev5, and publish report1-report5.
data = dict(
    store='penn',
    layout=dict(
        joints=[
            'head', 'right_shoulder', 'left_shoulder', 'right_elbow', 'left_elbow', 'right_wrist',
            'left_wrist', 'right_hip', 'left_hip', 'right_knee', 'left_knee', 'right_ankle',
            'left_ankle',
        ],
        parents=[-1, 0, 0, 1, 2, 3, 4, 1, 2, 7, 8, 9, 10],
        dims=2,
        axes='-x -y',
    ),
    people=1,
    frames=32,
    protocol='standard',
    protocols=dict(
        standard=dict(train='train', test='test'),
    ),
    split='dev1',
    splits={
        'dev1': dict(known=[1, 2, 4, 5, 8, 9, 10, 11, 13, 14]),
        'dev2': dict(known=[1, 5, 6, 7, 8, 9, 11, 12, 13, 14]),
        'dev3': dict(known=[0, 1, 2, 4, 6, 7, 9, 10, 12, 14]),
        'dev4': dict(known=[0, 1, 2, 3, 4, 5, 9, 11, 12, 14]),
        'dev5': dict(known=[2, 3, 4, 6, 7, 9, 10, 11, 12, 14]),
        'report1': dict(known=[0, 1, 2, 3, 6, 7, 8, 12, 13, 14]),
        'report2': dict(known=[0, 1, 2, 3, 4, 5, 7, 10, 13, 14]),
        'report3': dict(known=[0, 1, 4, 7, 8, 9, 10, 11, 12, 14]),
        'report4': dict(known=[0, 1, 2, 3, 4, 7, 8, 9, 10, 13]),
        'report5': dict(known=[1, 2, 5, 6, 8, 10, 11, 12, 13, 14]),
    },
    classes=list(range(15)),
    names=[
        'baseball_pitch', 'baseball_swing', 'bench_press', 'bowl', 'clean_and_jerk', 'golf_swing',
        'jump_rope', 'jumping_jacks', 'pullup', 'pushup', 'situp', 'squat', 'strum_guitar',
        'tennis_forehand', 'tennis_serve',
    ],
)  # fmt: skip
