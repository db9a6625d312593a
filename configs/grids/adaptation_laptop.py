# Domain adaptation at a size for two CPU cores: real skeletons, and features of real videos.
_quick = {'visualizer.vis_backends': []}
_otsu = {**_quick, 'scorer.threshold': dict(type='otsu')}

# The backbone starts from scratch here, and at their published strengths most baselines then fail
# to learn the classes. These strengths, and COLOSEO's unfrozen norms, were chosen on utd_to_msr.
_strengths = dict(dann=0.01, jan=0.1, adabn=1, ta2n=0.01, ta3n=0.01, cevt=0.01, ovanet=0.1)
_reversals = dict(mcd=0.1, osbp=0.01)
_steps = {'train_cfg.min_steps': 400}
_tuned = dict(source_only=_steps)
_tuned |= {name: {**_steps, 'method.strength': value} for name, value in _strengths.items()}
_tuned |= {name: {**_steps, 'method.reversal': value} for name, value in _reversals.items()}
_coloseo = {'train_cfg.min_steps': 260, 'method.freeze_norm': False}
_tuned['coloseo_e'] = _tuned['coloseo'] = _coloseo
_skeletons = dict(
    datasets='utd_msr',
    protocols=['utd_to_msr', 'msr_to_utd'],
    backbones='tempo',
    schedule='tempo',
    seeds=[1, 2, 3],
)
_own = ['osbp', 'cevt', 'ovanet', 'coloseo_e', 'coloseo']

# The videos get the published settings, with no tuning.
_videos = dict(
    datasets='arid_kth_resnet18',
    backbones='stored',
    methods=['source_only', 'cevt', 'ovanet', 'coloseo'],
    schedule='annealed',
    schedule_for=dict(coloseo='coloseo'),
    seeds=[1, 2, 3],
    options=_otsu,
)
_across = dict(_videos, protocols=['kth_to_arid', 'arid_to_kth'])
_within = dict(_videos, protocols='arid_to_arid', splits='four')

studies = dict(
    skeletons=dict(
        _skeletons,
        methods=[*_tuned, 'tempo', 'tempo_adapt'],
        options=_otsu,
        options_for=_tuned,
    ),
    skeletons_own_rule=dict(
        _skeletons, methods=_own, options=_quick, options_for={name: _tuned[name] for name in _own}
    ),
    videos_across=_across,
    videos_within=_within,
    videos_across_own_rule=dict(_across, options=_quick),
    videos_within_own_rule=dict(_within, options=_quick),
    losses=dict(
        _skeletons,
        protocols='utd_to_msr',
        methods=[
            'coloseo',
            *(f'coloseo_no_{term}' for term in ('sup', 'aug', 'cross', 'temp')),
            'coloseo_cop',
        ],
        options={**_otsu, **_coloseo},
    ),
)
