# COLOSEO's comparison and ablations, on video. Each method keeps its own rejection rule.
_weights = [1, 0.1, 0.01]  # The published value comes first, and so wins a tie.
_strengths = ['dann', 'jan', 'ta2n', 'ta3n', 'cevt', 'ovanet']
# Each method chooses among three values of its main setting, on held-out source clips.
_sweeps = (
    {name: {'method.dropout': [0.5, 0.3, 0.1]} for name in ['source_only', 'adabn']}
    | {name: {'method.reversal': _weights} for name in ['mcd', 'osbp']}
    | {name: {'method.strength': _weights} for name in _strengths}
)
_baselines = list(_sweeps)
_sweeps |= {name: {'method.temp': [0.1, 1, 0.01]} for name in ['coloseo_e', 'coloseo']}
_steps = {'batch_size': 16, 'train_cfg.max_epochs': 100}  # those of COLOSEO's two stages


def _compared(methods, **study):
    baselines = [name for name in methods if name in _baselines]
    return dict(
        study,
        methods=methods,
        schedule_for=dict.fromkeys(baselines, 'annealed'),
        options_for=dict.fromkeys(baselines, _steps) | study.get('options_for', {}),
        sweep_for={name: _sweeps[name] for name in methods},
    )


_i3d = dict(backbones='i3d', schedule='coloseo')
_hmdb_ucf = dict(_i3d, datasets='hmdb_ucf', protocols=['hmdb_to_ucf', 'ucf_to_hmdb'])
_kitchens = 'D1', 'D2', 'D3'
_slower = {'optim_wrapper.optimizer.lr': 0.001}

titles = {'method.threshold.at': 'gamma', 'method.temp': 'lambda'}
studies = dict(
    hmdb_ucf=_compared([*_sweeps], **_hmdb_ucf),
    ucf_olympic=_compared(
        [*_sweeps], **_i3d, datasets='ucf_olympic', protocols=['ucf_to_olympic', 'olympic_to_ucf']
    ),
    epic_kitchens=_compared(
        [*_sweeps],
        **_i3d,
        datasets='epic_kitchens',
        protocols=[f'{a}_to_{b}' for a in _kitchens for b in _kitchens if a != b],
        options_for=dict(coloseo=_slower, coloseo_e=_slower),
    ),
    splits=_compared(['cevt', 'coloseo_e', 'coloseo'], **_hmdb_ucf, splits=[1, 2, 3]),
    losses=dict(
        _hmdb_ucf,
        methods=[
            'coloseo',
            *(f'coloseo_no_{term}' for term in ('sup', 'aug', 'cross', 'temp')),
            'coloseo_cop',
        ],
    ),
    four_clips=dict(
        _hmdb_ucf, methods=['coloseo', 'coloseo_cop'], options={'data.spans': 4, 'data.frames': 64}
    ),
    # These read the target's test labels at every point, so they choose nothing.
    sensitivity_gamma=dict(
        _hmdb_ucf,
        methods='coloseo',
        options={'method.threshold.type': 'constant'},
        vary={'method.threshold.at': [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]},
    ),
    sensitivity_lambda=dict(_hmdb_ucf, methods='coloseo', vary={'method.temp': [0.01, 0.1, 1, 10]}),
)
