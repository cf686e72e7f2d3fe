"""The check of the native source's layers finds each kind of crossing."""

import runpy
import shutil
from pathlib import Path

import pytest

TOOL = runpy.run_path(str(Path(__file__).parents[1] / "tools/check_layers.py"))


@pytest.mark.parametrize(
    ("file", "line", "complaint"),
    [
        ("loop/tiles.pxi", "x = log1p(y)", "uses log1p from maths/"),
        ("maths/terms.pxd", "x = GRADIENT", "uses GRADIENT from kernels/"),
        ("engine/call.pxi", "from fastinfo._native.simd.lanes cimport Lanes", "imports from simd/"),
        ("kernels/rows/softmax.pxi", "x = batch.plan.whole", "reads .plan"),
    ],
)
def test_a_crossing_is_found(file, line, complaint, tmp_path):
    native = shutil.copytree(TOOL["NATIVE"], tmp_path / "native")
    with open(native / file, "a", encoding="utf-8") as source:
        source.write(f"{line}\n")
    (found,) = TOOL["crossings"](native)
    assert complaint in found
