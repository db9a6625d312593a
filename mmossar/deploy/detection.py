"""Give a fitted model its segmenter: train it, export it and calibrate it."""

from mmengine import Config

from mmossar.datasets.excerpts import EDGE, LAG, Describer
from mmossar.deploy.segmenter import SMOOTHING, SegmenterGraph, context, with_segmenter
from mmossar.engine.event_threshold import calibrate, for_false_alarms
from mmossar.engine.segmenting import Footage
from mmossar.runtime import Model
from mmossar.runtime.segmenter import PAIR


def add_segmenter(
    model: Model,
    footage: Footage,
    cfg: Config,
    false_alarms: float | None,
    seed: int,
    verbose: bool,
) -> Model:
    writer = SegmenterGraph(model.layout, min(model.people, PAIR), footage.usual_bones)
    describe = Describer(writer.describer())
    members = footage.train(cfg, describe, model.manifest['sided'], seed, verbose)
    lengths, still = footage.classes()
    settings = dict(
        steps=footage.steps,
        lag=LAG + SMOOTHING // 2,
        edge=EDGE,
        context=context(members[0]),
        classes=len(lengths),
        still=[] if footage.is_untrimmed else still,
    )
    whole, *alone = (
        writer.segmenter(some, lengths, footage.is_untrimmed)
        for some in (members, *([member] for member in members))
    )
    settings = calibrate(model, footage, describe, alone, settings)
    settings = settings if false_alarms is None else for_false_alarms(settings, false_alarms)
    return with_segmenter(model, whole, settings)
