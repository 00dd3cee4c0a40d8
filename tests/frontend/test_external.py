import tracemalloc

import numpy as np
import onnx
import pytest

from onnxc.errors import CompileError
from onnxc.frontend.load import fingerprint, load

WEIGHTS = np.arange(6, dtype=np.float32)


def save(path, location, count=WEIGHTS.size, **entries):
    model = onnx.parser.parse_model('<opset_import: ["": 18]> g () => (float[n] w) {}')
    tensor = model.graph.initializer.add(name="w", data_type=1, dims=[count], data_location=1)
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path


def test_an_odd_offset_in_a_subfolder(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w.bin").write_bytes(b"abc" + WEIGHTS.tobytes() + b"rest")
    path = save(tmp_path / "m.onnx", "data/w.bin", offset=3)
    np.testing.assert_array_equal(load(path).graph.constants["w"], WEIGHTS)


def test_large_data_is_not_copied(tmp_path):
    with (tmp_path / "w.bin").open("wb") as file:
        file.truncate(3 * 2**30)
    path = save(tmp_path / "m.onnx", "w.bin", count=3 * 2**28)
    tracemalloc.start()
    weights = load(path).graph.constants["w"]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2**20
    assert weights.nbytes == 3 * 2**30 and weights[-1] == 0 and not weights.flags.writeable


def test_the_fingerprint_covers_external_data(tmp_path):
    path = save(tmp_path / "m.onnx", "w.bin")
    WEIGHTS.tofile(tmp_path / "w.bin")
    before = fingerprint(path)
    assert fingerprint(str(path)) == before
    (WEIGHTS + 1).tofile(tmp_path / "w.bin")
    assert fingerprint(path) != before


@pytest.mark.parametrize("read", [load, fingerprint])
@pytest.mark.parametrize("location", ["../w.bin", "{root}/w.bin", "link.bin", "up/w.bin"])
def test_data_cannot_lie_outside_the_folder(tmp_path, read, location):
    WEIGHTS.tofile(tmp_path / "w.bin")
    path = save(tmp_path / "model/m.onnx", location.format(root=tmp_path))
    (tmp_path / "model/link.bin").symlink_to(tmp_path / "w.bin")
    (tmp_path / "model/up").symlink_to(tmp_path)
    with pytest.raises(CompileError, match="outside the model's folder"):
        read(path)


def test_a_hugging_face_cache(tmp_path):
    save(tmp_path / "blobs/1111", "model.onnx_data")
    WEIGHTS.tofile(tmp_path / "blobs/2222")
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/model.onnx").symlink_to("../blobs/1111")
    (tmp_path / "snapshot/model.onnx_data").symlink_to("../blobs/2222")
    loaded = load(tmp_path / "snapshot/model.onnx")
    np.testing.assert_array_equal(loaded.graph.constants["w"], WEIGHTS)


@pytest.mark.parametrize(
    ("location", "entries", "message"),
    [
        ("gone.bin", {}, "gone.bin"),
        (".", {}, "not a regular file"),
        ("a\0b", {}, "not a file name"),
        ("x" * 5000, {}, "too long"),
        ("pointer", {}, "LFS"),
        ("w.bin", {"offset": 4}, "cut off"),
        ("w.bin", {"offset": -4}, "offset"),
        ("w.bin", {"length": 20}, "needs 24"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_data(tmp_path, location, entries, message):
    WEIGHTS.tofile(tmp_path / "w.bin")
    (tmp_path / "pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(CompileError, match=f"'w'.*{message}"):
        load(save(tmp_path / "m.onnx", location, **entries))


def test_a_model_in_memory_has_no_folder(tmp_path):
    with pytest.raises(CompileError, match="pass the model's path"):
        load(save(tmp_path / "m.onnx", "w.bin").read_bytes())
