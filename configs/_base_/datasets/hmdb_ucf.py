# HMDB51 and UCF101, with COLOSEO's list files (docs/video.md). Label 6 is every unknown class.
_domain = dict(store='hmdb_ucf', prefix='/data/datasets/hmdb_ucf')
data = dict(
    type='DomainData',
    layout='frame',
    frames=48,
    spans=3,
    domains=dict(hmdb=_domain, ucf=dict(_domain)),
    protocol='hmdb_to_ucf',
    protocols={
        f'{source}_to_{target}': dict(
            train=f'{source}:lists/{{split}}/{source}_train_source',
            target=f'{target}:lists/{{split}}/{target}_train_target',
            test=f'{target}:lists/{{split}}/{target}_test_target',
        )
        for source, target in [('hmdb', 'ucf'), ('ucf', 'hmdb')]
    },
    split='main',
    splits={
        'main': dict(known=['climb', 'fencing', 'golf', 'kick_ball', 'pullup', 'punch']),
        '1': dict(known=['walk', 'shoot_bow', 'golf', 'climb', 'ride_horse', 'ride_bike']),
        '2': dict(known=['golf', 'walk', 'shoot_bow', 'kick_ball', 'ride_horse', 'pullup']),
        '3': dict(known=['walk', 'shoot_bow', 'punch', 'pullup', 'fencing', 'golf']),
    },
)
