"""Files that are too large, that lie about their size, or that reach for another file."""

import io
import json
import pickle
import struct
import tracemalloc
import zipfile
import zlib

import numpy as np
import onnx
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.lib import format as npy
from numpy.testing import assert_array_equal
from posefiles import by_frame, keypoints, table, write_mmpose
from postures import make_model
from scipy.io import savemat

import mmossar
from mmossar import InputError, Layout
from mmossar.datasets.tensors import load_tensors
from mmossar.formats import json_stream, read_clips, read_frames, read_inputs
from mmossar.formats.safe import bounded
from mmossar.formats.safe.matlab import read_matrix

MEMORY = 2**25  # bytes that a refusal may take
SWELLING = 2 * MEMORY
MAT = 'a1_s1_t1_skeleton.mat'
POSE = keypoints('coco17')[0, 0]


def saved(save, *args, **named):
    file = io.BytesIO()
    save(file, *args, **named)
    return file.getvalue()


def header(shape, dtype='<f4'):
    return saved(npy.write_array_header_1_0, dict(descr=dtype, fortran_order=False, shape=shape))


def zipped(members, method=zipfile.ZIP_DEFLATED, declared=None):
    """An archive, whose last member may declare another size than it has."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, 'w', method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
        if declared:
            archive.infolist()[-1].file_size = declared
    return file.getvalue()


def doubled(kind, times=40):
    """A few objects that hold one another twice, and so stand for 2 ** times."""
    value = kind([1.0])
    for _ in range(times):
        value = kind([value, value])
    return value


def annotation(**entry):
    return pickle.dumps([dict(frame_dir='a', **entry)])


def mat(variable):
    packed = zlib.compress(variable)
    return saved(savemat, {}) + struct.pack('<II', 15, len(packed)) + packed


def mmpose(*frames):
    person = dict(keypoints=POSE[:, :2].tolist())
    return json.dumps([dict(frame_id=at, instances=[person] * count) for at, count in frames])


def marks(count):
    return [dict(x=1, y=1)] * count


def model_file(**changes):
    model = make_model()
    return {'manifest.json': json.dumps(model.manifest | changes), 'graph.onnx': model.graph}


# For each case: the file's name, its content, and the cause that is given.
CASES = dict(
    npy_announces_terabytes=('a.npy', lambda: header((10**6, 100, 999, 3)), 'limit|announces'),
    npy_announces_a_long_header=('a.npy', lambda: b'\x93NUMPY\2\0\xff\xff\xff\xff{', 'damaged'),
    npy_of_several_arrays=('a.npy', lambda: 2 * saved(np.save, POSE[None]), 'several arrays'),
    npy_people=('a.npy', lambda: saved(np.save, np.ones((101, 1, 17, 2))), '101 people'),
    npy_frames=('a.npy', lambda: saved(np.save, np.ones((10**6 + 1, 1, 2), 'b')), '001 frames'),
    npy_joints=('a.npy', lambda: saved(np.save, np.ones((1, 1001, 2))), '1,001 joints'),
    npz_announces_values=(
        'a.npz',
        lambda: zipped({'a.npy': header((10**6, 100, 3), 'b')}),
        'announces 300,000,000 bytes',
    ),
    npz_of_endless_empty_clips=(
        'a.npz',
        lambda: zipped({'x.npy': header((10**12, 0, 17, 2)), 'y.npy': header((10**12, 0))}),
        'clips, over the limit',
    ),
    npz_of_labels_with_no_width=(
        'a.npz',
        lambda: zipped({'x.npy': header((9, 0, 17, 2)), 'y.npy': header((10**12,), '<U0')}),
        'its header has the shape',
    ),
    npz_swells=('a.npz', lambda: zipped({'a.npy': b''}, declared=2**29), 'expands to'),
    npz_swells_unannounced=(
        'a.npz',
        lambda: zipped({'a.npy': header((9, 17, 2)) + bytes(SWELLING)}, declared=128 + 1224),
        'CRC',
    ),
    npz_in_bzip2=('a.npz', lambda: zipped({'a.npy': b''}, zipfile.ZIP_BZIP2), 'other than deflate'),
    npz_label_is_no_text=(
        'a.npz',
        lambda: zipped({'x.npy': saved(np.save, POSE[None]), 'y.npy': header((), '<U1') + b'abcd'}),
        'damaged',
    ),
    ctrgcn_announces_labels=(
        'NTU60_CS.npz',
        lambda: zipped({'y_train.npy': header((10**9, 60))}),
        'announces',
    ),
    pickle_memo_index=('a.pkl', lambda: b'\x80\2K\1r\xff\xff\xff\x7f.', 'neither a dict'),
    pickle_announces_bytes=('a.pkl', lambda: b'\x80\5\x8e' + struct.pack('<Q', 2**33), 'damaged'),
    pickle_announces_a_buffer=(
        'a.pkl',
        lambda: b'\x80\5\x96' + struct.pack('<Q', 2**33),
        'damaged',
    ),
    pickle_doubles_a_list=('a.pkl', lambda: annotation(keypoint=doubled(list)), 'repeats'),
    pickle_doubles_a_key=('a.pkl', lambda: b'\x80\2}K\1' + b'2\x86' * 40 + b'Ns.', 'repeats'),
    pickle_nests_a_key=('a.pkl', lambda: b'\x80\2}K\1' + b'\x85' * 5000 + b'Ns.', 'repeats'),
    pickle_repeats_a_clip=(
        'a.pkl',
        lambda: pickle.dumps([dict(frame_dir='a', keypoint=np.ones((1, 999, 25, 3)))] * 999),
        'repeats',
    ),
    pickle_of_endless_nothing=(
        'a.pkl',
        lambda: pickle.dumps(dict(split=dict(a=np.ones((10**12, 0))), annotations=[])),
        'repeats',
    ),
    mat_swells=(MAT, lambda: mat(bytes(SWELLING)), 'over the limit'),
    mat_announces_bytes=(MAT, lambda: mat(struct.pack('<II', 14, 2**31)), 'in the middle'),
    mat_of_objects=(MAT, lambda: saved(savemat, dict(d_skel=dict(a=1))), 'not an array of real'),
    mat_of_an_unknown_type=(
        MAT,
        lambda: saved(savemat, dict(d_skel=np.ones((20, 3, 2)))).replace(b'\x09\0\0\0', b'c\0\0\0'),
        'not an array of real',
    ),
    json_frames=('a.json', lambda: mmpose((0, 1), (10**9, 1)), '1,000,000,001 frames'),
    json_people=('a.json', lambda: mmpose((0, 101)), '101 people'),
    json_joints=('a.json', lambda: json.dumps([marks(1001)]), '1,001 joints'),
    json_pads_small_poses=('a.json', lambda: json.dumps([marks(999)] + [marks(3)] * 99), '999'),
    csv_joints=(
        'a.csv',
        lambda: table([[f'{axis}{at}' for at in range(1001) for axis in 'xy'], [1] * 2002]),
        '1,001 joints',
    ),
    csv_pads_short_rows=(
        'a.csv',
        lambda: table([['x1', 'y1', 'x2', 'y2', *'a' * 999], *[[1, 2, 3, 4]] * 999]),
        'values, over the limit',
    ),
    csv_of_one_new_joint_a_row=(
        'a.csv',
        lambda: table([['frame', 'landmark', 'x', 'y'], *[[at, at, 1, 1] for at in range(999)]]),
        'values, over the limit',
    ),
    csv_rows=('a.csv', lambda: 'x1,y1,x2,y2' + '\n1' * 10**5, 'values, over the limit'),
    json_endless_frame=('a.json', lambda: '[{"instances":["' + 'a' * 2**23, 'a frame or a text'),
    model_swells_unannounced=(
        'a.mmossar',
        lambda: zipped(model_file() | {'weights.pt': bytes(SWELLING)}, declared=9),
        'damaged',
    ),
    model_swells=(
        'a.mmossar',
        lambda: zipped(model_file() | {'weights.pt': b''}, declared=2**30),
        'expands to',
    ),
    model_joints=(
        'a.mmossar',
        lambda: zipped(
            model_file(layout=dict(joints=[*range(10**4)], parents=[*range(-1, 10**4 - 1)]))
            | {'weights.pt': b''}
        ),
        '10,000 joints',
    ),
    model_part_before_the_start=(
        'a.mmossar',
        lambda: zipped(model_file())[:-6] + b'\xff\xff\xff\0\0\0',
        'cut short',
    ),
)


def write_case(folder, case):
    name, make, _ = CASES[case]
    content = make()
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.fixture
def peak():
    """Give a function for the most memory that was held since it was last called."""

    def measure():
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.reset_peak()
        return most

    Layout.of('coco17')
    tracemalloc.start()
    yield measure
    tracemalloc.stop()


@pytest.mark.parametrize('case', CASES)
def test_a_file_past_a_limit_is_refused_by_name_in_little_memory(case, tmp_path, monkeypatch, peak):
    path = write_case(tmp_path, case)
    monkeypatch.setattr(bounded, 'MAX_ITEMS', 10**5)
    monkeypatch.setattr(json_stream, 'MAX_VALUE', 2**21)
    if path.suffix == '.pkl':
        monkeypatch.setattr(bounded, 'ANY_EXPANSION_UP_TO', 10**6)
    peak()

    with pytest.raises(InputError, match=f'{path.name}.*({CASES[case][2]})') as refusal:
        mmossar.load(path) if path.suffix == '.mmossar' else list(read_clips(path))

    assert peak() < MEMORY
    assert not isinstance(refusal.value.__context__, MemoryError)


def test_frames_that_a_file_only_numbers_take_no_memory(tmp_path, peak):
    (tmp_path / 'a.json').write_text(mmpose((1, 1), (10**6, 1)))

    (clip,) = read_inputs(tmp_path / 'a.json', 'coco17')

    assert np.flatnonzero(clip.present).tolist() == [0, 10**6 - 1]
    assert peak() < MEMORY


def test_a_long_array_is_not_walked_for_frames_that_it_only_announces(tmp_path):
    (tmp_path / 'a.npy').write_bytes(header((0, 10**12, 17, 2)) + bytes(2**21))

    with pytest.raises(InputError, match=r'a\.npy.*announces 0 bytes'):
        next(read_frames(tmp_path / 'a.npy', 'coco17'))


@pytest.mark.filterwarnings('error')
def test_enormous_numbers_are_read_without_overflow(tmp_path):
    values = keypoints('coco17', people=2)
    values[0, 3, :, 0] *= 1e37
    (tmp_path / 'a.csv').write_text('frame,x1,y1,x2,y2\n1e30,1,2,3,4\n2e30,1,2,3,4\n')

    (clip,) = read_clips(write_mmpose(tmp_path / 'a', by_frame(values)))

    assert clip.poses.max() == values.max() > 1e37
    assert next(read_clips(tmp_path / 'a.csv')).poses.shape == (1, 2, 2, 2)


@settings(derandomize=True, deadline=None, max_examples=40, suppress_health_check=[*HealthCheck])
@given(
    values=arrays.arrays(
        st.sampled_from(['i1', 'u1', 'i2', 'u2', 'i4', 'u4', 'i8', 'u8', 'f4', 'f8']),
        arrays.array_shapes(min_dims=2, max_dims=3, min_side=0, max_side=4),
    ),
    name=st.sampled_from(['a', 'four', 'd_skel']),
    compress=st.booleans(),
)
def test_a_matlab_array_reads_as_scipy_wrote_it(values, name, compress):
    variables = {'note': 'text', 'other': dict(a=1), name: values}

    found = read_matrix(saved(savemat, variables, do_compression=compress), name, 10**4)

    assert_array_equal(found, values, strict=True)


@pytest.mark.parametrize('suffix', ['.onnx', '.mmossar'])
@pytest.mark.parametrize('place', ['initializer', 'constant'])
def test_a_graph_cannot_read_another_file(suffix, place, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = make_model(['location', '\blocation', '\0location'])
    graph = onnx.load_from_string(model.graph)
    if place == 'constant':
        node = onnx.helper.make_node(
            'Constant', [], ['threshold'], value=graph.graph.initializer.pop()
        )
        graph.graph.node.insert(0, node)
    outside = dict(location='marker', size_threshold=0, convert_attribute=True)
    onnx.save(graph, tmp_path / 'a.onnx', save_as_external_data=True, **outside)
    mmossar.Model(model.manifest, (tmp_path / 'a.onnx').read_bytes()).save('a.mmossar')
    model.save('own.mmossar')

    with pytest.raises(InputError, match=f'a{suffix}.*from another file'):
        mmossar.load(f'a{suffix}')
    assert mmossar.load('own.mmossar').labels == model.labels


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def by_torch(value, **options):
    return saved(lambda file: torch.save(value, file, **options))


def repacked(content, change, declared=None):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    data = parts.pop('archive/data/0')
    return zipped(parts | {'archive/data/0': change(data)}, declared=declared)


ONES, OLD = by_torch(torch.ones(99)), dict(_use_new_zipfile_serialization=False)
TORCH_CASES = dict(
    a_bit_is_flipped=lambda: ONES.replace(b'\0\0\x80\x3f', b'\0\0\x80\x3e', 1),
    a_tensor_is_shorter_than_announced=lambda: repacked(ONES, lambda data: data[:8]),
    swells=lambda: repacked(ONES, lambda data: data, declared=2**30),
    swells_unannounced=lambda: repacked(ONES, lambda data: bytes(SWELLING), declared=396),
    stretches_a_tensor=lambda: by_torch(dict(bank=torch.ones(1).expand(10**6, 10**6))),
    makes_a_tensor=lambda: by_torch(Call(torch.FloatTensor, (10**8,))),
    makes_a_buffer=lambda: by_torch(Call(bytearray, (SWELLING,))),
    makes_a_buffer_in_the_old_format=lambda: by_torch(Call(bytearray, (SWELLING,)), **OLD),
)


@pytest.mark.parametrize('case', TORCH_CASES)
def test_a_torch_file_that_misleads_is_refused_in_little_memory(case, peak):
    content = TORCH_CASES[case]()
    peak()

    with pytest.raises(InputError, match=r'^a\.pth is truncated, damaged'):
        load_tensors(content, 'a.pth')

    assert peak() < MEMORY


@pytest.mark.parametrize('options', [{}, OLD])
def test_a_torch_file_gives_tensors_and_runs_no_code(options, tmp_path):
    mark = tmp_path / 'ran'
    content = by_torch(Call(exec, (f'open({str(mark)!r}, "w").close()',)), **options)

    with pytest.raises(InputError, match='more than tensors'):
        load_tensors(content, 'a.pth')

    assert not mark.exists()
    torch.load(io.BytesIO(content), weights_only=False)
    assert mark.exists()
    assert load_tensors(by_torch(dict(a=torch.ones(2)), **options), 'a.pth')['a'].sum() == 2


def test_a_torch_file_over_the_limit_is_not_read(tmp_path):
    with (tmp_path / 'a.pth').open('wb') as file:
        file.truncate(2**33 + 1)

    with pytest.raises(InputError, match='over the limit'):
        load_tensors(tmp_path / 'a.pth', 'a.pth')


@pytest.mark.parametrize('bug', [AttributeError, IndexError, KeyError, RuntimeError, TypeError])
def test_a_bug_is_not_taken_for_a_damaged_file(bug, tmp_path, monkeypatch):
    def faulty(*_):
        raise bug

    make_model().save(tmp_path / 'model')
    np.save(tmp_path / 'clip.npy', POSE)
    monkeypatch.setattr('mmossar.runtime.archive.parse', faulty)
    monkeypatch.setattr('mmossar.formats.readers.npy.NumPy.read', faulty)

    with pytest.raises(bug):
        mmossar.load(tmp_path / 'model')
    with pytest.raises(bug):
        list(read_clips(tmp_path / 'clip.npy', layout=Layout.of('coco17')))
