"""The manual and the docstrings: their code runs and gives what it shows."""

import ast
import doctest
import importlib
import pkgutil
import re
import textwrap
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from oracle import flatten

import fastinfo

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^ *```python\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
NUMBER = r"-?(?:\d+\.?\d*(?:e[-+]?\d+)?|inf|nan)"
SHOWN_VALUES = re.compile(rf"\s+# ([\[(]*{NUMBER}(?:[\[\](), ]+{NUMBER})*[\])]*)(?:: .*)?")
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]
MODULES = [
    module.name
    for module in pkgutil.walk_packages(fastinfo.__path__, "fastinfo.")
    # Importing kernels that this CPU lacks would crash.
    if not module.name.startswith("fastinfo._kernels") and not module.name.endswith("__main__")
]


def blocks_of(page):
    """Each Python block's code, with the number of lines before it."""
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        yield textwrap.dedent(block[1]), text.count("\n", 0, block.start(1))


def run_examples(examples):
    report = []
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not runner.run(examples, out=report.append, clear_globs=False).failed, "".join(report)


def assert_shown(result, shown):
    """Each value rounds to the digits shown. Whole numbers, such as 0, claim to be exact."""
    values = np.concatenate([np.ravel(part) for part in flatten(result)]).astype(float)
    numbers = [Decimal(number) for number in re.findall(NUMBER, shown)]
    assert len(values) == len(numbers), f"{values} is shown as {shown}"
    for value, number in zip(values, numbers, strict=True):
        last_place = number.as_tuple().exponent if number.is_finite() else 0
        margin = 0.5 * 10.0**last_place if last_place else 0
        wanted = pytest.approx(float(number), rel=1e-6, abs=margin, nan_ok=True)
        assert value == wanted, f"{values} is shown as {shown}"


def run_block(code, filename, namespace):
    """An expression that ends in a comment of numbers, such as `# [0.5, 0]`, must give them."""
    lines = code.encode().split(b"\n")
    for statement in ast.parse(code).body:
        rest = lines[statement.end_lineno - 1][statement.end_col_offset :].decode()
        if isinstance(statement, ast.Expr) and (shown := SHOWN_VALUES.fullmatch(rest)):
            expression = compile(ast.Expression(statement.value), filename, "eval")
            assert_shown(eval(expression, namespace), shown[1])
        else:
            exec(compile(ast.Module([statement], []), filename, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch, set_threads):
    """A page's blocks share a namespace. Those with >>> prompts have their output checked."""
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code, line in blocks_of(page):
        if code.startswith(">>>"):
            examples = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), line)
            examples.globs = namespace
            run_examples(examples)
        else:
            run_block("\n" * line + code, page, namespace)


@pytest.mark.parametrize(
    "code",
    ["0.7056  # 0.705", "1e-20  # 0", "1.2  # 1: about", "[1, 2]  # [1]", "2, 5.0  # 2, inf"],
)
def test_a_wrong_value_in_a_page_is_noticed(code):
    with pytest.raises(AssertionError, match="is shown as"):
        run_block(code, "page", {})


def test_docstrings():
    names = {"fastinfo": fastinfo, "np": np}
    found = [
        examples
        for module in map(importlib.import_module, MODULES)
        for examples in doctest.DocTestFinder().find(module, extraglobs=names)
        if examples.examples
    ]
    assert found
    for examples in found:
        run_examples(examples)
