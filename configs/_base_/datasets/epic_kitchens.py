# Three kitchens of EPIC-KITCHENS, with COLOSEO's list files (docs/video.md), in which D1 is P08,
# D2 is P01 and D3 is P22. Label 8 is every other verb.
data = dict(
    type='DomainData',
    layout='frame',
    frames=48,
    spans=3,
    domains={
        name: dict(store='epic_kitchens', prefix='epic-kitchens') for name in ('D1', 'D2', 'D3')
    },
    protocol='D1_to_D2',
    protocols={
        f'{source}_to_{target}': dict(
            train=f'{source}:{source}_train_source',
            target=f'{target}:{target}_train_target',
            test=f'{target}:{target}_test_target',
        )
        for source in ('D1', 'D2', 'D3')
        for target in ('D1', 'D2', 'D3')
        if source != target
    },
    split='main',
    splits=dict(main=dict(known=['take', 'put', 'open', 'close', 'wash', 'cut', 'mix', 'pour'])),
)
