"""What a run measured, and its JSON form, which every later release must be able to read."""

import dataclasses
import json
import math
import statistics
import sys
import typing
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from types import UnionType
from typing import Any

from fastinfo.bench.cases import Data

FORMAT = "fastinfo-bench"
FORMAT_VERSION = 1  # raise it when a field changes meaning, and keep reading the older versions
OURS = "fastinfo"
MINE = "mine"  # the function that --mine names

_OPTIONAL_FIELDS = {"allocator", "after"}  # files from release 0.1.0 lack them
_POSITIVE_FIELDS = {"format_version", "threads", "elements", "shape", "seconds", "mean_seconds"}


@dataclass
class Timing:
    seconds: float  # per call, in the fastest batch
    mean_seconds: float  # over all calls, so stalls count
    cores: float  # CPU time over wall time


@dataclass
class Entry:
    """One recipe of one library in one cell. With a problem, it counts in no ratio."""

    library: str
    recipe: str = ""
    timing: Timing | None = None
    error: float | None = None
    extra_bytes: int | None = None
    problem: str | None = None

    @property
    def label(self) -> str:
        return f"{self.library} ({self.recipe})" if self.recipe else self.library

    @property
    def seconds(self) -> float | None:
        return self.timing.seconds if self.timing else None


@dataclass
class Cell:
    function: str
    data: Data
    elements: int
    entries: list[Entry]  # fastinfo's comes first
    baselines: dict[str, Timing]  # "limit", "plain" and "one_thread", where they apply

    @property
    def ours(self) -> Entry:
        return self.entries[0]

    def fastest_peer(self, library: str | None = None) -> Entry | None:
        timed = [e for e in self.entries[1:] if not e.problem and library in (None, e.library)]
        return min(timed, key=lambda entry: entry.seconds or math.inf, default=None)

    def speedup(self, library: str | None = None) -> float | None:
        """How many times faster fastinfo is than one library, or than the fastest of all."""
        peer = self.fastest_peer(library)
        return ratio(peer.seconds if peer else None, self.ours.seconds)

    def cost(self, baseline: str) -> float | None:
        """fastinfo's time as a multiple of a baseline's."""
        timing = self.baselines.get(baseline)
        return ratio(self.ours.seconds, timing.seconds if timing else None)

    def __str__(self) -> str:
        return f"{self.function} {self.data}"


@dataclass
class Results:
    created: str
    command: str
    machine: dict[str, Any]
    versions: dict[str, str]
    threads: int
    cells: list[Cell]
    allocator: str = "system"
    after: str | None = None  # the library whose matrix product ran before each call

    def save(self, path: Path) -> None:
        document = {"format": FORMAT, "format_version": FORMAT_VERSION, **dataclasses.asdict(self)}
        path.write_text(json.dumps(document, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def ratio(numerator: float | None, denominator: float | None) -> float | None:
    return None if numerator is None or denominator is None else numerator / denominator


def geometric_mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.geometric_mean(known) if known else None


def load_results(path: Path) -> Results:
    """Read a saved run. Fields that this release does not know are ignored."""
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} was not written by fastinfo-bench --json")
    try:
        version = _read_field(document, "format_version", int, "")
        if version <= FORMAT_VERSION:
            return _read(document, Results, "")
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    raise ValueError(
        f"{path} has format version {version}, but this fastinfo reads up to version "
        f"{FORMAT_VERSION}: upgrade it"
    )


def _read(value: Any, kind: Any, where: str) -> Any:
    """Turn JSON into the type `kind`. `where` is the value's place in the file, for messages."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if kind is Any:
        return value
    if origin is UnionType:  # always `Something | None`
        return None if value is None else _read(value, parts[0], where)
    if origin in (list, tuple):
        _expect(isinstance(value, list), value, "a list", where)
        return origin(_read(item, parts[0], f"{where}[{i}]") for i, item in enumerate(value))
    if kind is str:
        _expect(isinstance(value, str), value, "text", where)
        return value
    if kind in (int, float):
        return _read_number(value, kind, where)
    _expect(isinstance(value, dict), value, "an object", where)
    if origin is dict:
        return {key: _read(item, parts[1], f"{where}.{key}") for key, item in value.items()}
    fields = {
        field.name: _read_field(value, field.name, field.type, where)
        for field in dataclasses.fields(kind)
        if field.name in value or field.name not in _OPTIONAL_FIELDS
    }
    if kind is Cell and [entry.library for entry in fields["entries"][:1]] != [OURS]:
        raise ValueError(f"{where}.entries must begin with {OURS}'s")
    if kind is Data:
        ndim = len(fields["shape"])
        _expect(-ndim <= fields["axis"] < ndim, value["axis"], "an axis", f"{where}.axis")
    return kind(**fields)


def _read_field(parent: dict[str, Any], name: str, kind: Any, where: str) -> Any:
    where = f"{where}.{name}".lstrip(".")
    if name not in parent:
        raise ValueError(f"{where} is missing")
    value = _read(parent[name], kind, where)
    if name in _POSITIVE_FIELDS:
        numbers = value if isinstance(value, tuple) else [value]
        _expect(min(numbers, default=0) > 0, parent[name], "positive", where)
    return value


def _read_number(value: Any, kind: type, where: str) -> float:
    is_number = type(value) in (int, float) and abs(value) <= sys.float_info.max
    _expect(is_number, value, "a number", where)
    _expect(kind(value) == value or kind is float, value, "a whole number", where)
    return kind(value)


def _expect(holds: bool, value: Any, wanted: str, where: str) -> None:
    if not holds:
        raise ValueError(f"{where} must be {wanted}, not {json.dumps(value):.40}")
