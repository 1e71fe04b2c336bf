import json
import struct

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from refrt import load_safetensors
from refrt.errors import FileError


def test_reads_what_the_safetensors_package_writes(tmp_path):
    kinds = [np.float32, np.float16, ml_dtypes.bfloat16, np.int32, np.uint32]
    arrays = {np.dtype(kind).name: np.arange(15).reshape(3, 5).astype(kind) for kind in kinds}
    arrays |= {"scalar": np.array(2.5, np.float32), "empty é": np.zeros((0, 2), np.float16)}
    save_file(arrays, tmp_path / "w.safetensors", metadata={"format": "np"})
    tensors = load_safetensors(tmp_path / "w.safetensors")
    assert {name: (x.shape, x.tolist()) for name, x in tensors.items()} == {
        name: (x.shape, x.astype(np.float64).tolist()) for name, x in arrays.items()
    }


def file_of(data=bytes(4), **changes):
    entry = {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]} | changes
    header = json.dumps({"w": entry}).encode()
    return struct.pack("<Q", len(header)) + header + data


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (None, "No such file"),
        (b"", "runs past its end"),
        (b"<html>not found</html>", "runs past its end"),
        (struct.pack("<Q", 2) + b"[]", "no JSON object"),
        (struct.pack("<Q", 2) + b"\xff\xfe", "no JSON object"),
        (file_of(dtype="F64"), "'w' is f64"),
        (file_of(dtype=7), "needs a dtype"),
        (file_of(shape=[-1, -1]), "needs a dtype"),
        (file_of(shape=None), "needs a dtype"),
        (file_of(shape=[2]), r"4 bytes are not f32 of shape \(2,\)"),
        (file_of(data=bytes(3)), "outside the file"),
        (file_of(data=bytes(8)), "unused"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, contents, message):
    path = tmp_path / "bad.safetensors"
    if contents is not None:
        path.write_bytes(contents)
    with pytest.raises(FileError, match=f"bad.safetensors: .*{message}"):
        load_safetensors(path)
