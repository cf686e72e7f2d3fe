"""What help() and type checkers tell a user about each public function."""

import doctest
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from test_docs import ROOT, blocks_of

import fastinfo
from fastinfo._docs import sections_of

FUNCTIONS = [name for name in fastinfo.__all__ if inspect.isroutine(getattr(fastinfo, name))]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_help_is_complete_and_brief(name):
    function = getattr(fastinfo, name)
    sections, signature = sections_of(function), inspect.signature(function)
    described = re.findall(r"^(\w+) : ", sections.get("Parameters", ""), re.MULTILINE)
    assert described == list(signature.parameters)
    assert f"{name}(" in sections["Examples"]
    assert "Returns" in sections or function.__annotations__["return"] is None
    assert len(str(signature)) < 240


def test_importing_without_docstrings():
    code = "import fastinfo.reference; print(fastinfo.squared_error_and_grad(3.0, 1.0)[1])"
    assert subprocess.check_output([sys.executable, "-OO", "-c", code], text=True) == "4.0\n"


USES_OF_RESULTS = """
import numpy as np
import fastinfo as fi

total = 0.0
total += 2 * fi.cross_entropy(np.zeros((2, 3)), [0, 1])
first = round(fi.entropy(np.ones((2, 3)))[0], 2)
"""


def test_examples_pass_strict_mypy_and_no_result_is_any(tmp_path):
    pytest.importorskip("mypy")
    programs = {"uses": USES_OF_RESULTS}
    # The other pages' examples would have mypy read all of PyTorch and the other peers.
    for page in (ROOT / "README.md", ROOT / "docs" / "api.md"):
        programs[f"page_{page.stem}"] = "".join(
            doctest.script_from_examples(code) if code.startswith(">>>") else code
            for code, _ in blocks_of(page)
        )
    for name in FUNCTIONS:
        function = getattr(fastinfo, name)
        examples = doctest.script_from_examples(sections_of(function)["Examples"])
        programs[f"help_{name}"] = "import numpy as np\nfrom fastinfo import *\n" + examples
        parameters = inspect.signature(function).parameters.values()
        arguments = ", ".join("1" for p in parameters if p.default is p.empty)
        # --strict reports an ignore that is not needed, as this would be if the result were Any.
        programs["uses"] += f"_{name}: str = fi.{name}({arguments})  # type: ignore\n"
    for name, code in programs.items():
        (tmp_path / f"{name}.py").write_text(code, "utf-8")
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nstrict = True\nfollow_imports = silent\nignore_missing_imports = True\n"
        "[mypy-torch.*,transformers.*,scipy.*,pandas.*,fastinfo.compat.*]\nfollow_imports = skip\n"
    )
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--cache-dir", ROOT / ".mypy_cache" / "docs", "."],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(Path(fastinfo.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert checked.returncode == 0, checked.stdout + checked.stderr
