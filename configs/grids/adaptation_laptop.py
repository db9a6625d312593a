# Domain adaptation at a size for two CPU cores: real skeletons, and features of real videos.
_quick = {'visualizer.vis_backends': []}
_otsu = {**_quick, 'scorer.threshold': dict(type='otsu')}

# Each method chooses among three values of its main setting, on held-out source clips.
_weights = [1, 0.1, 0.01]
_strengths = ['dann', 'jan', 'ta2n', 'ta3n', 'cevt', 'ovanet']
_sweeps = (
    {name: {'method.dropout': [0.5, 0.3, 0.1]} for name in ['source_only', 'adabn']}
    | {name: {'method.reversal': _weights} for name in ['mcd', 'osbp']}
    | {name: {'method.strength': _weights} for name in _strengths}
    | {name: {'method.temp': [0.1, 1, 0.01]} for name in ['coloseo_e', 'coloseo']}
)
# From scratch, a stronger CEVT finds every target clip unknown, and source clips cannot show that.
# Its range was chosen on utd_to_msr.
_scratch = _sweeps | dict(cevt={'method.strength': [0.01, 0.03, 0.003]})

# Every method takes 400 steps. The published dropout and initialisation are for wide, pretrained
# features, and the mean of three short spans loses the order of a movement. These settings, and
# COLOSEO's unfrozen norms, were chosen on utd_to_msr.
_one_stage = {'train_cfg.min_steps': 400}
_two_stages = {'train_cfg.min_steps': 200, 'train_cfg.max_epochs': 10}
_whole = {**_one_stage, 'method.dropout': 0.1, 'data.spans': 1}
_linear = {**_whole, 'method.head.std': 0.05}
_coloseo = {**_two_stages, 'method.freeze_norm': False}
_settings = (
    dict.fromkeys(['source_only', 'dann', 'jan', 'adabn', 'mcd'], _linear)
    | {name: {**_linear, 'data.spans': 3} for name in ['ta2n', 'ta3n']}
    | dict(osbp=_whole, ovanet=_whole, cevt=_linear, coloseo_e=_coloseo, coloseo=_coloseo)
)


def _compared(methods, settings, sweeps, **study):
    return dict(
        study,
        methods=methods,
        options_for={name: settings[name] for name in methods},
        sweep_for={name: sweeps[name] for name in methods},
    )


def _oracle(methods, key):
    return dict(
        _skeletons,
        protocols='msr_to_utd',
        methods=methods,
        options=_otsu,
        options_for={name: _settings[name] for name in methods},
        vary={key: _weights},
    )


_skeletons = dict(datasets='utd_msr', backbones='tempo', schedule='tempo', seeds=[1, 2, 3])
_both = dict(_skeletons, protocols=['utd_to_msr', 'msr_to_utd'])
_own = ['osbp', 'cevt', 'ovanet', 'coloseo_e', 'coloseo']
_ablation = dict(_skeletons, protocols='utd_to_msr', options={**_otsu, **_coloseo})

# The videos get the published settings and rules, and the steps of COLOSEO's two stages.
_baselines = ['source_only', 'cevt', 'ovanet']
_steps = {'batch_size': 16, 'train_cfg.max_epochs': 100}
_videos = _compared(
    [*_baselines, 'coloseo'],
    dict.fromkeys(_baselines, _steps) | dict(coloseo={}),
    _sweeps,
    datasets='arid_kth_resnet18',
    backbones='stored',
    schedule='annealed',
    schedule_for=dict(coloseo='coloseo'),
    seeds=[1, 2, 3],
    options=_quick,
)

titles = {'method.threshold.at': 'gamma', 'method.temp': 'lambda'}
studies = dict(
    skeletons=_compared([*_settings], _settings, _scratch, **_both, options=_otsu),
    skeletons_own_rule=_compared(_own, _settings, _scratch, **_both, options=_quick),
    skeletons_ours=dict(
        _both,
        methods=['tempo', 'tempo_adapt'],
        options={**_otsu, **_one_stage},
        options_for=dict(tempo_adapt=_two_stages),
        sweep={'optim_wrapper.optimizer.lr': [5e-3, 2e-3, 1e-2]},
    ),
    # Two known classes leave none to stand in for the unknown.
    videos_across=dict(_videos, protocols=['kth_to_arid', 'arid_to_kth'], choose='acc'),
    videos_within=dict(_videos, protocols='arid_to_arid', splits='four'),
    losses=dict(
        _ablation,
        methods=[
            'coloseo',
            *(f'coloseo_no_{term}' for term in ('sup', 'aug', 'cross', 'temp')),
            'coloseo_cop',
        ],
    ),
    four_clips=dict(
        _ablation,
        methods=['coloseo', 'coloseo_cop'],
        options={**_otsu, **_coloseo, 'data.spans': 4},
    ),
    # These read the target's test labels at every point, so they choose nothing.
    oracle_strength=_oracle(['dann', 'jan', 'ta2n', 'ta3n', 'ovanet'], 'method.strength'),
    oracle_reversal=_oracle(['mcd', 'osbp'], 'method.reversal'),
    sensitivity_gamma=dict(
        _ablation,
        methods='coloseo',
        options={**_otsu, **_coloseo, 'method.threshold.type': 'constant'},
        vary={'method.threshold.at': [0.4, 0.6, 0.8, 0.9]},
    ),
    sensitivity_lambda=dict(_ablation, methods='coloseo', vary={'method.temp': [0.01, 0.1, 1, 10]}),
)
