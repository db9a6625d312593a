"""What a paper calls the shipped fragments, protocols and threshold rules."""

from collections import Counter

from mmossar.benchmark.results import Plan, Sweep, values_at

STREAMS = 'joint', 'bone', 'velocity'
GCNS = dict(ctrgcn='CTR-GCN', hdgcn='HD-GCN', hyperformer='Hyperformer', stgcnpp='ST-GCN++')
UPPER = (
    *('rpl', 'arpl', 'pmal', 'dear', 'dann', 'jan', 'mcd', 'osbp', 'ta2n', 'ta3n', 'cevt'),
    *('coloseo', 'i3d', 'ntu60', 'ntu120', 'sbu', 'cs', 'cv'),
)
TITLES = dict(
    {name: name.upper() for name in UPPER},
    **GCNS,
    **{f'{name}_small': f'{title} (small)' for name, title in GCNS.items()},
    **{f'cne_{name}': f'CNE {name}' for name in (*STREAMS, 'min', 'max')},
    **{f'softmax_{name}': f'SoftMax {name}' for name in STREAMS},
    **{f'coloseo_no_{loss}': f'COLOSEO w/o {loss}' for loss in ('sup', 'aug', 'cross', 'temp')},
    softmax='SoftMax',
    humpty='Humpty',
    mcdv='MCD-V',
    crossmax='CrossMax',
    crossmax_paper='CrossMax (paper)',
    outlier_exposure='Outlier exposure',
    logitnorm='LogitNorm',
    crossmmd='CrossMMD',
    ensemble='Ensemble',
    mmarpl='MM-ARPL',
    source_only='Source only',
    adabn='AdaBN',
    ovanet='OVANet',
    coloseo_e='COLOSEO-E',
    coloseo_cop='COLOSEO with COP',
    tempo='Tempo',
    tempo_adapt='Tempo, adapted',
    resnet18='ResNet-18',
    stored='Stored features',
    smarthome='Toyota Smarthome',
    utd='UTD-MHAD',
    msr='MSR Action3D',
    ucla='NW-UCLA',
    penn='Penn Action',
    utd_msr='UTD↔MSR',
    hmdb_ucf='HMDB↔UCF',
    ucf_olympic='UCF↔Olympic',
    arid_kth='ARID↔KTH',
    arid_kth_resnet18='ARID↔KTH (ResNet-18)',
    epic_kitchens='Epic-Kitchens',
    otsu='Otsu',
    guard='Guarded Otsu',
    constant='Constant',
    source_rate='Source rate',
    unknown_share='Unknown share',
)


class Titles:
    """A grid's own titles before the shipped ones. No two fragments of a kind share one."""

    def __init__(self, plan: Plan) -> None:
        self.titles = {**TITLES, **plan.titles}
        used = [(c.method, c.dataset, c.backbone, c.protocol, c.condition) for c in plan.cells]
        for names in map(set, zip(*used)):
            counts = Counter(map(self, names))
            self.titles |= {name: name for name in names if counts[self(name)] > 1}
        sweeps = (each.trials for each in plan.cells.values() if isinstance(each, Sweep))
        points = {cell.point for cell in plan.cells}.union(*sweeps)
        self.keys = {key for point in points for key in values_at(point)}

    def __call__(self, name: str) -> str:
        source, to, target = name.partition('_to_')
        return self.titles.get(name, f'{source.upper()}→{target.upper()}' if to else name)

    def key(self, key: str) -> str:
        """A config key's title, or its shortest end that tells it from the others."""
        words, others = key.split('.'), self.keys - {key}
        ends = ('.'.join(words[start:]) for start in reversed(range(len(words))))
        unique = (end for end in ends if not any(k.endswith(f'.{end}') for k in others))
        return self.titles.get(key) or next((end for end in unique if end != 'type'), key)

    def point(self, point: str, without: str = '') -> str:
        values = values_at(point).items()
        return ', '.join(f'{self.key(key)}={value}' for key, value in values if key != without)
