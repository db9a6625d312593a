# The eight methods of OS-SAR on three small public data sets, on equal terms: about 400 steps,
# and the better of two learning rates on validation. DEAR's phases and PMAL's mining need epochs.
_rates = {'optim_wrapper.optimizer.lr': [0.1, 0.05]}
_terms = dict(
    datasets=['utd', 'msr', 'penn'],
    splits=['report1', 'report2', 'report3'],
    backbones='ctrgcn_small',
    methods=['softmax', 'rpl', 'arpl', 'pmal', 'dear', 'humpty', 'mcdv', 'crossmax'],
    schedule='short',
    options={
        'train_cfg.max_epochs': 8,
        'train_cfg.min_steps': 400,
        'visualizer.vis_backends': [],
    },
)

studies = dict(
    main=dict(_terms, sweep=_rates),
    scorers=dict(_terms, sweep=_rates, methods='softmax', scorers=['own', 'all']),
    # This tests at each rate, so it chooses nothing.
    rates=dict(_terms, vary=_rates, datasets='utd', methods=['softmax', 'dear', 'mcdv']),
)
