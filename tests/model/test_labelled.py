import numpy as np
import pytest

from iqflow.common.errors import InputError
from iqflow.model.dataset import Dataset
from iqflow.model.labelled import read_labelled, split

X = np.random.default_rng(0).standard_normal((20, 2, 16)).astype(np.float32)
Y = np.arange(20) % 2
NAMES = np.array(["BPSK", "QPSK"])


def read(tmp_path, **arrays):
    np.savez(tmp_path / "data.npz", **arrays)
    return read_labelled(tmp_path / "data.npz")


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": X, "mod": NAMES[Y], "notes": np.array([{}])},
        {"x": X.swapaxes(1, 2), "labels": NAMES[Y].astype("S")},
        {"X": X * np.arange(1, 21)[:, None, None], "y": Y[:, None], "classes": NAMES},
        {"X": X[:, 0] + 1j * X[:, 1], "Y": np.eye(2)[Y], "classes": NAMES},
    ],
)
def test_usual_layouts_give_the_same_normalized_frames(tmp_path, arrays):
    data = read(tmp_path, **arrays)
    assert (data.classes, data.labels.tolist()) == (("BPSK", "QPSK"), Y.tolist())
    assert np.allclose(data.frames, X / np.sqrt(2 * np.mean(X**2, axis=(1, 2), keepdims=True)), atol=1e-5)


def test_numbers_name_their_own_classes_in_numeric_order(tmp_path):
    data = read(tmp_path, X=X, y=2 + 8 * Y, snr=np.arange(20))
    assert (data.classes, data.snr_db.tolist()) == (("2", "10"), list(range(20)))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"y": Y}, "no frames"),
        ({"X": X}, "no labels"),
        ({"X": X, "y": Y, "mod": NAMES[Y]}, "ambiguous"),
        ({"X": X, "y": Y[:5]}, "20 frames but labels"),
        ({"X": X, "y": Y, "snr": Y[:5]}, "20 frames but SNRs"),
        ({"X": X, "y": Y / 2}, "whole numbers"),
        ({"X": X, "y": np.ones((20, 3))}, "one-hot"),
        ({"X": X, "y": Y * 0}, "at least two"),
        ({"X": X, "y": Y + 1, "classes": NAMES}, "2 names"),
        ({"X": X, "y": NAMES[Y].astype(object)}, "pickled"),
        ({"X": X[:, 0], "y": Y}, "shape"),
        ({"X": np.where(Y[:, None, None], np.nan, X), "y": Y}, "frame 1 .* NaN"),
    ],
)
def test_bad_contents_are_refused(tmp_path, arrays, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, **arrays)


@pytest.mark.parametrize("kept", [0, 1000])
def test_a_truncated_file_is_refused(tmp_path, kept):
    read(tmp_path, X=X, y=Y)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "data.npz").read_bytes()[:kept])
    with pytest.raises(InputError, match="not a whole"):
        read_labelled(tmp_path / "cut.npz")


def numbered(labels, snr_db):
    rows = np.arange(len(labels), dtype=np.float32).reshape(-1, 1, 1)
    return Dataset(rows, labels, snr_db.astype(np.float32), ("a", "b"))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("snr_db", [np.arange(200) // 25 % 4, np.full(200, np.nan), np.linspace(0, 9, 200)])
def test_the_split_is_stratified_and_keeps_neighbours_apart(snr_db, seed):
    data = numbered(np.arange(200) // 100, snr_db)
    seen, unseen = split(data, seed=seed)
    assert np.bincount(unseen.labels).tolist() == [20, 20]
    assert len(seen) >= 144
    assert np.abs(seen.frames.ravel()[:, None] - unseen.frames.ravel()).min() > 1
    assert np.array_equal(unseen.frames, split(data, seed=seed)[1].frames)
    assert not np.array_equal(unseen.frames, split(data, seed=seed + 1)[1].frames)


def test_a_class_too_small_to_split_is_named():
    with pytest.raises(InputError, match="class 'b' has 3 frames"):
        split(numbered(np.arange(23) // 20, np.zeros(23)), seed=0)
