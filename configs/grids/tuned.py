# The eight methods of OS-SAR on three small public data sets, on equal terms.
studies = dict(
    main=dict(
        datasets=['utd', 'msr', 'penn'],
        splits=['report1', 'report2', 'report3', 'report4', 'report5'],
        backbones='ctrgcn_small',
        methods=['softmax', 'rpl', 'arpl', 'pmal', 'dear', 'humpty', 'mcdv', 'crossmax'],
        schedule='short',
        options={'visualizer.vis_backends': []},
        sweep={'optim_wrapper.optimizer.lr': [0.03, 0.1]},
    )
)
