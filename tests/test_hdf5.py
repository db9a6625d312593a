"""SLEAP's and DeepLabCut's files. What holds for every format is in ``test_inputs.py``."""

import os
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
from mocapfiles import write_analysis, write_dlc, write_slp
from numpy.testing import assert_array_equal
from posefiles import keypoints

from mmossar.formats.discovery import find_files
from mmossar.formats.reader import Hints, explained
from mmossar.formats.safe import hdf5
from mmossar.utils.errors import InputError

NODES = ['abdomen', 'neck', 'thorax', 'wingL', 'wingR']
EDGES = [(2, 0), (2, 1), (1, 3), (1, 4)]
VALUES = keypoints('coco17', people=2)[:, :, :5].astype(float)


def recordings(path):
    ((reader, (file,)),) = find_files([path], Hints()).taken
    with explained(reader, file):
        return list(reader.read(file))


def project(path):
    instances = [(t, VALUES[m, t], m, False) for t in range(12) for m in (0, 1)]
    frames, video = [(0, t) for t in range(12)], dict(fps=25, shape=[12, 480, 640, 3])
    return write_slp(path, instances, frames, NODES, EDGES, ['ann', 'bob'], [video])


WRITERS = dict(
    project=project,
    analysis=lambda path: write_analysis(path, VALUES, NODES, EDGES, ['ann', 'bob']),
    table=lambda path: write_dlc(path, VALUES, NODES, ['ann', 'bob']),
    fixed=lambda path: write_dlc(path, VALUES, NODES, ['ann', 'bob'], fixed=True),
)


@pytest.mark.parametrize('kind', WRITERS)
def test_nothing_is_lost(tmp_path, kind):
    (recording,) = recordings(WRITERS[kind](tmp_path / 'a'))

    assert_array_equal(recording.keypoints, VALUES[..., :2])
    assert_array_equal(recording.confidences, VALUES[..., 2])
    assert recording.track_ids == ['ann', 'bob']
    assert recording.layout.joints == ('abdomen', 'neck', 'thorax', 'left_wing', 'right_wing')
    assert recording.layout.pairs == ((3, 4),)
    if kind in ('project', 'analysis'):
        assert recording.layout.parents == (2, 2, 2, 1, 1)


def test_an_analysis_file_may_state_another_order_of_axes(tmp_path):
    with h5py.File(path := WRITERS['analysis'](tmp_path / 'a'), 'a') as file:
        del file['tracks'], file['point_scores']
        file['tracks'], file['point_scores'] = (
            VALUES.swapaxes(0, 1)[..., :2],
            VALUES[..., 2].swapaxes(0, 1),
        )
        file['tracks'].attrs['dims'] = '["frame", "track", "node", "xy"]'

    assert_array_equal(recordings(path)[0].keypoints, VALUES[..., :2])


def test_each_video_is_a_recording_and_a_correction_replaces_its_prediction(tmp_path):
    corrected = VALUES[1, 0] * [1, 1, -1] ** np.eye(5, dtype=int)[2, :, None]
    instances = [(0, VALUES[0, 0], 0, False), (0, corrected, 0, True), (1, VALUES[0, 1], 0, False)]
    videos = [dict(fps=25, shape=[99, 480, 640, 3]), {}]
    path = write_slp(tmp_path / 'a', instances, [(0, 7), (1, 3)], NODES, [], ['ann'], videos)

    first, second = recordings(path)

    assert (first.frames, second.frames, first.fps, first.image_size) == ([7], [3], 25, (640, 480))
    assert first.name != second.name and np.isnan(first.keypoints[0, 0, 2]).all()
    assert_array_equal(first.keypoints[:, 0, :2], VALUES[1:, 0, :2, :2])


def test_points_of_no_individual_are_named_and_unused(tmp_path):
    (recording,) = recordings(write_dlc(tmp_path / 'a', VALUES, NODES, ['ann', 'single']))

    assert recording.track_ids == ['ann'] and 'abdomen' in recording.notes[0]


def test_joints_are_named_as_in_the_tools_own_tables(tmp_path):
    nodes = ['snout', 'leftear', 'rightear', 'spine', 'tailbase']

    for write in write_dlc, write_analysis:
        (recording,) = recordings(write(tmp_path / 'a', VALUES[:1], nodes))
        assert recording.layout.joints[:3] == ('snout', 'left_ear', 'right_ear')


def test_a_networks_weights_are_not_taken_for_poses(tmp_path):
    with h5py.File(tmp_path / 'model.h5', 'w') as file:
        file['weights'] = np.ones(3)

    assert len(recordings(WRITERS['table'](tmp_path / 'a').parent)) == 1


def test_a_pickled_attribute_runs_no_code(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / 'ran',)

    with h5py.File(path := WRITERS['table'](tmp_path / 'a'), 'a') as file:
        attributes = file['df_with_missing/table'].attrs
        attributes['values_block_0_kind'] = np.bytes_(pickle.dumps(Touch(), 0))

    with pytest.raises(InputError, match='could run code'):
        recordings(path)
    assert not (tmp_path / 'ran').exists()


@pytest.mark.parametrize('way', ['link', 'virtual', 'external', 'huge'])
def test_a_file_leads_to_no_other_file_and_to_no_great_memory(tmp_path, way):
    other, shape = str(WRITERS['analysis'](tmp_path / 'other')), (2, 2, 5, 12)
    with h5py.File(path := WRITERS['analysis'](tmp_path / 'a'), 'a') as file:
        del file['tracks']
        if way == 'link':
            file['tracks'] = h5py.ExternalLink(other, 'tracks')
        elif way == 'virtual':
            layout = h5py.VirtualLayout(shape, float)
            layout[:] = h5py.VirtualSource(other, 'tracks', shape)
            file.create_virtual_dataset('tracks', layout)
        elif way == 'external':
            file.create_dataset('tracks', shape, float, external=[(other, 0, 1920)])
        else:
            file.create_dataset('tracks', (2, 2, 5, 10**8), float, chunks=shape)
    causes = dict(link="no '/tracks'", huge='expands past the limit')

    with pytest.raises(InputError, match=causes.get(way, 'lies in another file')):
        recordings(path)


def test_a_crash_of_the_library_is_a_message_and_the_next_file_is_read(tmp_path):
    recordings(path := project(tmp_path / 'a'))
    (worker := hdf5._workers[os.getpid()]).kill()
    worker.wait()

    with pytest.raises(InputError, match=r'a\.slp is damaged.*crashed or hung'):
        recordings(path)
    assert recordings(path)
