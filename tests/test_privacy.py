"""No path, clip name or group name leaves in a model file or an export."""

import json
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from fitted import KNOWN, UNTRAINED, acted
from postures import make_model
from stored_files import FOLDER

import mmossar
from mmossar.datasets.synthetic import LAYOUT
from mmossar.formats import Clip
from mmossar.runtime.manifest import VERSION, checked
from mmossar.runtime.privacy import OTHER_REASON

NAME = 'Ada_Quill'
LEFT_OUT = {
    'nobody is seen': [f'wave/{NAME}/3.csv', f'wave/{NAME}/4.csv'],
    f'{NAME} withdrew': ['5'],
    f'new site: {NAME} fell': ['6'],
}
COUNTS = {'nobody is seen': 2, OTHER_REASON: 1, f'new site: {OTHER_REASON}': 1}


@pytest.fixture
def version_1(tmp_path):
    """The stored model of version 1, as if clips had been skipped."""
    with zipfile.ZipFile(FOLDER / 'model-1/actions.mmossar') as archive:
        manifest = json.loads(archive.read('manifest.json'))
        graph, weights = (
            onnx.load_from_string(archive.read('graph.onnx')),
            archive.read('weights.pt'),
        )
    manifest['report']['left_out'] = LEFT_OUT
    onnx.helper.set_model_props(graph, dict(mmossar=json.dumps(manifest)))
    onnx.save(graph, tmp_path / 'old.onnx')
    with zipfile.ZipFile(tmp_path / 'old.mmossar', 'w') as archive:
        archive.writestr('manifest.json', json.dumps(manifest))
        archive.writestr('graph.onnx', graph.SerializeToString())
        archive.writestr('weights.pt', weights)
    return tmp_path / 'old.mmossar'


def assert_anonymous(path):
    folders = path.parent, Path(mmossar.__file__).parent, Path(np.__file__).parents[1]
    for private in NAME, *folders:
        assert str(private).encode() not in path.read_bytes()


@pytest.mark.parametrize('suffix', ['.mmossar', '.onnx'])
def test_version_1_opens_with_its_names_and_is_saved_without(suffix, version_1, tmp_path):
    old, clips = mmossar.load(version_1.with_suffix(suffix)), next(acted([5]))
    old.save(tmp_path / 'new.mmossar')
    new = mmossar.load(tmp_path / 'new.mmossar')

    assert old.report['left_out'] == LEFT_OUT
    assert new.manifest == old.manifest | dict(report=old.report | dict(left_out=COUNTS))
    assert json.loads(new.session.manifest) == new.manifest
    assert (new.manifest['version'], new.fps, new.upright) == (VERSION, None, None)
    assert (new.weights, new.predict(clips)) == (old.weights, old.predict(clips))
    assert_anonymous(tmp_path / 'new.mmossar')


def test_what_is_exported_or_enrolled_from_version_1_has_no_names(version_1, tmp_path):
    mmossar.export(version_1, tmp_path / 'new.onnx')
    grown = mmossar.load(version_1).enroll('wave', next(acted([5], ['wave'])))

    assert_anonymous(tmp_path / 'new.onnx')
    assert grown.report['left_out'] == COUNTS
    assert NAME.encode() not in grown.graph


def test_a_fitted_model_names_no_clip_group_or_folder(tmp_path):
    poses, labels, people = acted(range(3), KNOWN[:2])
    poses, labels = [*poses, poses[0], 0 * poses[0], poses[1]], [*labels, *labels[:3]]
    clips = [Clip(f'{NAME}/{index}.csv', each[None]) for index, each in enumerate(poses)]
    clips[-1].skip = f'{NAME} withdrew'
    groups = [f'{NAME}{person}' for person in [*people, *people[:3]]]

    model = mmossar.fit(clips, labels, LAYOUT, groups, 0.5, options=UNTRAINED, verbose=False)
    model.save(tmp_path / 'actions.mmossar')

    assert model.report['left_out'] == {
        'a copy of an earlier clip': 1,
        'nobody is seen': 1,
        OTHER_REASON: 1,
    }
    assert_anonymous(tmp_path / 'actions.mmossar')


def test_paths_leave_the_settings_while_labels_and_joints_stay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path('runs', NAME).mkdir(parents=True)
    layout = dict(joints=['/hip', 'knee/left.x'], parents=[0, 0], name=f'{NAME}/joints.json')
    backbone = dict(type='mine.Net', weights=f'/home/{NAME}/a', more=[f'runs/{NAME}', 'a/b', 3])
    fields = dict(labels=['/up', 'a.csv'], layout=layout, training=dict(backbone=backbone))

    manifest = checked(make_model().manifest | fields)

    assert manifest['training']['backbone'] == backbone | dict(weights=None, more=[None, 'a/b', 3])
    assert (manifest['labels'], manifest['layout']['joints']) == (
        fields['labels'],
        layout['joints'],
    )
    assert NAME not in json.dumps(manifest)
    assert checked(manifest) == manifest
