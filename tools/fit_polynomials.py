"""Fit the kernels' polynomials and write src/fastinfo/_native/maths/coefficients.h.

    python tools/fit_polynomials.py

Each fit minimises the worst weighted error by Lawson's iteration in 50-digit arithmetic. The
coefficients are rounded one at a time, lowest first, and the rest refitted to absorb the rounding.
"""

import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp
import numpy as np

mp.mp.dps = 50
HEADER = Path(__file__).parents[1] / "src/fastinfo/_native/maths/coefficients.h"
POINTS = 120
ITERATIONS = 25

Function = Callable[[mp.mpf], mp.mpf]


@dataclass(frozen=True)
class Fit:
    """P approximates `target` on `interval`; `weight` turns its error into a relative one."""

    name: str
    meaning: str
    target: Function
    weight: Function
    interval: tuple[float, float]
    terms: tuple[int, int]  # for float, for double; 0 where the fit is not used
    table_bits: int | None = None  # the size of exp's table that it goes with


def atanh_tail(square: mp.mpf) -> mp.mpf:
    s = mp.sqrt(square)
    return 2 * (mp.atanh(s) - s) / s**3


def js_term(d: mp.mpf) -> mp.mpf:
    return ((1 + d) * mp.log1p(d) + (1 - d) * mp.log1p(-d)) / 2


def exp_fit(table_bits: int, terms: tuple[int, int]) -> Fit:
    reach = 0.3468 / 2**table_bits
    return Fit(
        "EXP_TAIL",
        f"e^r = 1 + r P(r) for |r| <= log(2) / {2 << table_bits}",
        lambda r: mp.expm1(r) / r,
        lambda r: abs(r) / mp.exp(r),
        (-reach, reach),
        terms,
        table_bits,
    )


def exp_table(table_bits: int, dtype: type) -> list[str]:
    """The bits of 2^(j / size) less those of 1 + j / size, which the exponent's shift supplies."""
    size = 2**table_bits
    powers = np.array([float(mp.power(2, mp.mpf(j) / size)) for j in range(size)], dtype)
    word = f"u{powers.itemsize}"
    entries = powers.view(word) - (1 + np.arange(size, dtype=dtype) / size).view(word)
    text = " ".join(f"{entry:#x}," for entry in entries.tolist())
    rows = textwrap.wrap(text, 100, initial_indent="    ", subsequent_indent="    ")
    return ["alignas(64) constexpr lanes::word EXP_TABLE[] = {", *rows, "};"]


FITS = [
    exp_fit(table_bits=0, terms=(5, 10)),
    exp_fit(table_bits=3, terms=(3, 0)),
    exp_fit(table_bits=4, terms=(0, 6)),
    exp_fit(table_bits=5, terms=(2, 0)),
    exp_fit(table_bits=8, terms=(0, 4)),
    Fit(
        "ATANH_TAIL",
        "2 atanh(s) = 2s + s^3 P(s^2) for |s| <= 1/5; the error is relative to 2s^2",
        atanh_tail,
        lambda square: mp.sqrt(square) / 2,
        (0, 0.0401),
        (3, 7),
    ),
    Fit(
        "EXP_EXCESS",
        "e^u - 1 - u = u^2 P(u) for |u| <= 1/2",
        lambda u: (mp.expm1(u) - u) / u**2,
        lambda u: u**2 / (mp.expm1(u) - u),
        (-0.5, 0.5),
        (6, 11),
    ),
    Fit(
        "JS_NEAR",
        "((1 + d) log(1 + d) + (1 - d) log(1 - d)) / 2 = d^2 P(d^2) for |d| <= 1/2",
        lambda square: js_term(mp.sqrt(square)) / square,
        lambda square: square / js_term(mp.sqrt(square)),
        (0, 0.2501),
        (5, 10),
    ),
    Fit(
        "JS_FAR",
        "log(1 + d) = P(d) for 1/2 <= d <= 1; the error is relative to the function above",
        mp.log1p,
        lambda d: 1 / js_term(d),
        (0.4999, 1),
        (6, 12),
    ),
]


def minimax(points: list, values: list, weights: list, powers: range) -> list:
    """Coefficients of the given powers: least squares, reweighted towards the worst points."""
    basis = np.array([[w * x**k for k in powers] for x, w in zip(points, weights, strict=True)])
    goal = np.array(values) * np.array(weights)
    emphasis = np.full(len(points), mp.mpf(1))
    for _ in range(ITERATIONS):
        weighted = basis.T * emphasis
        solution = mp.lu_solve((weighted @ basis).tolist(), (weighted @ goal).tolist())
        emphasis = emphasis * abs(basis @ np.array(list(solution)) - goal)
        emphasis = emphasis / emphasis.sum()
    return list(solution)


def solve(fit: Fit, terms: int, dtype: type) -> tuple[list[float], float]:
    """Return the rounded coefficients and their worst relative error."""
    low, high = map(mp.mpf, fit.interval)
    angles = [mp.pi * (i + 0.5) / POINTS for i in range(POINTS)]
    points = [(low + high + (high - low) * mp.cos(angle)) / 2 for angle in angles]
    weights = [fit.weight(x) for x in points]
    residuals = [fit.target(x) for x in points]
    coefficients = []
    for power in range(terms):
        rounded = float(dtype(float(minimax(points, residuals, weights, range(power, terms))[0])))
        coefficients.append(rounded)
        residuals = [r - rounded * x**power for r, x in zip(residuals, points, strict=True)]
    return coefficients, float(max(abs(r) * w for r, w in zip(residuals, weights, strict=True)))


def main() -> None:
    lines = [
        "// Written by tools/fit_polynomials.py. Lowest power first.",
        "#pragma once",
        '#include "../simd/lanes.h"',
    ]
    for fit in FITS:
        for terms, dtype in zip(fit.terms, [np.float32, np.float64], strict=True):
            if not terms:
                continue
            coefficients, error = solve(fit, terms, dtype)
            condition = "BY_TYPE(1, 0)" if dtype is np.float32 else "BY_TYPE(0, 1)"
            if fit.table_bits is not None:
                condition += f" && LANES_TABLE_BITS == {fit.table_bits}"
            lines += ["", f"// {fit.meaning}", f"#if {condition}  // worst error {error:.1e}"]
            text = ", ".join(coefficient.hex() for coefficient in coefficients)
            lines += [f"constexpr lanes::real {fit.name}[] = {{"]
            lines += [
                *textwrap.wrap(text, 100, initial_indent="    ", subsequent_indent="    "),
                "};",
            ]
            if fit.table_bits is not None:
                lines += exp_table(fit.table_bits, dtype)
            lines.append("#endif")
    HEADER.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
