# The benchmark at a size for two CPU cores: small backbones on three small public data sets.
_splits = ['report1', 'report2', 'report3', 'report4', 'report5']
_utd = dict(
    datasets='utd',
    splits=_splits[:3],
    backbones='ctrgcn_small',
    methods=['softmax', 'crossmax'],
    schedule='short',
    options={'visualizer.vis_backends': []},
)
# NW-UCLA has over twice UTD-MHAD's clips, so half the epochs give it as many steps.
_steps = dict(ucla={'train_cfg.max_epochs': 15})
_main = dict(_utd, datasets=['utd', 'msr', 'ucla'], splits=_splits, options_for=_steps)
_streams = ['joint', 'bone', 'velocity']

studies = dict(
    main=dict(
        _main,
        methods=['softmax', 'rpl', 'arpl', 'pmal', 'dear', 'humpty', 'mcdv', 'crossmax'],
    ),
    scorers=dict(_main, scorers=['own', 'all']),
    backbones=dict(
        _utd, backbones=['ctrgcn_small', 'hdgcn_small', 'hyperformer_small', 'stgcnpp_small']
    ),
    modules=dict(_utd, methods=['softmax', 'arpl', 'ensemble', 'crossmmd', 'crossmax']),
    cne=dict(
        _utd,
        methods=[
            *(f'{kind}_{stream}' for stream in _streams for kind in ('softmax', 'cne')),
            *('cne_min', 'cne_max', 'crossmax'),
        ],
    ),
    noise=dict(_utd, conditions='noise'),
    occlusion=dict(_utd, conditions='occlusion'),
    # The rival of `fit`, on the sets where `main` has under 500 steps or no row.
    rival=dict(
        _utd,
        datasets=['msr', 'sbu', 'penn'],
        splits=_splits,
        methods='crossmax',
        options={**_utd['options'], 'train_cfg.max_epochs': 10, 'train_cfg.min_steps': 500},
    ),
    development=dict(_utd, splits=['dev1', 'dev2', 'dev3', 'dev4', 'dev5']),
)
