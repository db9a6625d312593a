# UCF101 and Olympic Sports, with COLOSEO's list files (docs/video.md). Label 3 is unknown.
_domain = dict(store='ucf_olympic', prefix='/data/datasets/ucf_olympics')
data = dict(
    type='DomainData',
    layout='frame',
    frames=48,
    spans=3,
    domains=dict(ucf=_domain, olympic=dict(_domain)),
    protocol='ucf_to_olympic',
    protocols=dict(
        ucf_to_olympic=dict(
            train='ucf:ucf_train_source',
            target='olympic:olympics_train_target',
            test='olympic:olympics_test_target',
        ),
        olympic_to_ucf=dict(
            train='olympic:olympics_train_source',
            target='ucf:ucf_train_target',
            test='ucf:ucf_test_target',
        ),
    ),
    split='main',
    splits=dict(main=dict(known=['basketball_layup', 'clean_and_jerk', 'discus_throw'])),
)
