# Small subsets of ARID (dark, in colour) and KTH Actions (lit, grey). These pairs are not
# published protocols. The two share run and walk; arid_to_arid goes with split='four'.
data = dict(
    type='DomainData',
    layout='frame',
    frames=48,
    spans=3,
    domains=dict(
        arid=dict(store='arid', labels=dict(jump=0, run=1, sit=2, stand=3, turn=4, walk=5)),
        kth=dict(store='kth', labels=dict(run='running', walk='walking', box='boxing')),
    ),
    protocol='kth_to_arid',
    protocols=dict(
        kth_to_arid=dict(train='kth:train', target='arid:train', test='arid:validate'),
        arid_to_kth=dict(train='arid:train', target='kth:train', test='kth:validate'),
        arid_to_arid=dict(
            train='arid:train', target='arid:validate_odd', test='arid:validate_even'
        ),
    ),
    split='two',
    splits=dict(two=dict(known=['run', 'walk']), four=dict(known=['jump', 'run', 'sit', 'stand'])),
)
