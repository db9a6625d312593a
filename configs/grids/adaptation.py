# COLOSEO's comparison and ablations, on video. Each method keeps its own rejection rule.
_baselines = [
    'source_only', 'dann', 'jan', 'adabn', 'mcd', 'osbp', 'ta2n', 'ta3n', 'cevt', 'ovanet',
]  # fmt: skip
_ablated = [
    'coloseo', 'coloseo_no_sup', 'coloseo_no_aug', 'coloseo_no_cross', 'coloseo_no_temp',
    'coloseo_cop',
]  # fmt: skip
_all = dict(
    backbones='i3d',
    methods=[*_baselines, 'coloseo_e', 'coloseo'],
    schedule='coloseo',
    schedule_for=dict.fromkeys(_baselines, 'annealed'),
)
_hmdb_ucf = dict(_all, datasets='hmdb_ucf', protocols=['hmdb_to_ucf', 'ucf_to_hmdb'])
_kitchens = 'D1', 'D2', 'D3'
_slower = {'optim_wrapper.optimizer.lr': 0.001}

studies = dict(
    hmdb_ucf=_hmdb_ucf,
    ucf_olympic=dict(_all, datasets='ucf_olympic', protocols=['ucf_to_olympic', 'olympic_to_ucf']),
    epic_kitchens=dict(
        _all,
        datasets='epic_kitchens',
        protocols=[f'{a}_to_{b}' for a in _kitchens for b in _kitchens if a != b],
        options_for=dict(coloseo=_slower, coloseo_e=_slower),
    ),
    splits=dict(
        _hmdb_ucf, splits=[1, 2, 3], methods=['cevt', 'coloseo'], schedule_for=dict(cevt='annealed')
    ),
    losses=dict(_hmdb_ucf, methods=_ablated, schedule_for={}),
)
