import copy

import pytest
import tiny
import torch
from torch._dynamo.testing import CompileCounter
from torch.testing import assert_close

from mmossar.engine.compiling import compiled
from mmossar.engine.resolve import resolve
from mmossar.engine.testing import evaluate
from mmossar.engine.training import train

ONE_BLOCK = {'backbone.widths': [16], 'backbone.strides': [2]}


@pytest.fixture(autouse=True)
def nothing_compiled():
    torch.compiler.reset()


@pytest.mark.parametrize('name', tiny.BACKBONES)
def test_one_graph_gives_the_same_gradients_whoever_is_there(name, motions, tmp_path):
    cfg = tiny.config(motions, tmp_path, backbone=name, options=ONE_BLOCK | {'data.people': 2})
    experiment, counter = resolve(cfg), CompileCounter()
    network = experiment.build_model().double()
    for parameter in network.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    eager = copy.deepcopy(network)
    pair = [each.backbones[0] for each in (network, eager)]

    with compiled(network, dict(backend=counter, fullgraph=True)):
        for slots in '10 10 10 10', '11 10 01 10', '11 11 11 10':
            present = torch.tensor([[slot == '1' for slot in clip] for clip in slots.split()])
            clips = torch.randn(4, 2, 8, len(experiment.data.layout.joints), 3).double()
            clips *= present[..., None, None, None]
            for backbone in pair:
                backbone(clips, present).square().sum().backward()
        assert_close(*(backbone.eval()(clips[:3], present[:3]) for backbone in pair))

    assert counter.frame_count == 1
    assert_close(*([parameter.grad for parameter in each.parameters()] for each in pair))
    assert_close(network.state_dict(), eager.state_dict())


@pytest.mark.parametrize('amp', [False, True])
def test_a_compiled_run_resumes_and_tests_without_compiling(amp, motions, tmp_path):
    def config(folder, compile):
        options = ONE_BLOCK | dict(amp=amp, compile=compile and dict(backend='aot_eager'))
        return tiny.config(motions, tmp_path / folder, 'crossmax', 'tempo', options)

    torch._dynamo.utils.counters.clear()
    *_, final = (tiny.train_one_epoch(config('compiled', True)) for _ in range(3))

    assert torch._dynamo.utils.counters['stats']['unique_graphs'] == 2  # The other is the check.
    assert_close(tiny.weights(final), tiny.weights(train(config('eager', False))))
    assert evaluate(config('eager', False), final)


def test_a_missing_compiler_is_named_before_training(motions, tmp_path, refused):
    path = tiny.config_file(tmp_path / 'run.py', tiny.config(motions, tmp_path / 'run'))
    with torch._inductor.config.patch({'cpp.cxx': (None, 'no-such-compiler')}):
        assert 'C++ compiler' in refused('train', path, '--compile')
    assert 'turbo' in refused('train', path, '--cfg-options', 'compile.mode=turbo')
    assert 'compile' in refused('train', path, '--cfg-options', 'compile=quickly')
    assert not (tmp_path / 'run').exists()
