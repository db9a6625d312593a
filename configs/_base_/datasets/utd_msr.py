# UTD-MHAD and MSR Action3D as two domains: another sensor, tracker, frame rate and people.
# The ten shared actions are matched by their descriptions; this is not a published protocol.
# Tune on utd_to_msr, and publish msr_to_utd.
_shared = dict(
    wave=(2, 0), clap=(3, 9), throw=(4, 5), draw_x=(7, 6), draw_circle=(8, 8),
    tennis_swing=(14, 16), tennis_serve=(16, 17), catch=(19, 3), pickup_throw=(20, 19),
    jog=(21, 15),
)  # fmt: skip
data = dict(
    type='DomainData',
    layout='kinect20',
    frames=24,
    domains=dict(
        utd=dict(store='utd', layout='utd20', labels={k: v[0] for k, v in _shared.items()}),
        msr=dict(store='msr', layout='msr20', labels={k: v[1] for k, v in _shared.items()}),
    ),
    protocol='utd_to_msr',
    protocols=dict(
        utd_to_msr=dict(train='utd:xsub_train', target='msr:xsub557_train', test='msr:xsub557_val'),
        msr_to_utd=dict(train='msr:xsub557_train', target='utd:xsub_train', test='utd:xsub_val'),
    ),
    split='shared',
    splits=dict(shared=dict(known=list(_shared))),
)
