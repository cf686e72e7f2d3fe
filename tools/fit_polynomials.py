"""Fit the kernels' polynomials and write src/fastinfo/_native/maths/coefficients.h.

    python tools/fit_polynomials.py

Each fit minimises the worst weighted error by Lawson's iteration in 50-digit arithmetic. The
coefficients are rounded one at a time, lowest first, and the rest refitted to absorb the rounding.
"""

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
    terms: tuple[int, int]  # for float, for double


def atanh_tail(square: mp.mpf) -> mp.mpf:
    s = mp.sqrt(square)
    return 2 * (mp.atanh(s) - s) / s**3


def js_term(d: mp.mpf) -> mp.mpf:
    return ((1 + d) * mp.log1p(d) + (1 - d) * mp.log1p(-d)) / 2


FITS = [
    Fit(
        "EXP_TAIL",
        "e^r = 1 + r P(r) for |r| <= log(2) / 2",
        lambda r: mp.expm1(r) / r,
        lambda r: abs(r) / mp.exp(r),
        (-0.3468, 0.3468),
        (5, 10),
    ),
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
        lines += ["", f"// {fit.meaning}", f"constexpr lanes::real {fit.name}[] = {{"]
        conditions = ["#if BY_TYPE(1, 0)", "#else"]
        for condition, terms, dtype in zip(
            conditions, fit.terms, [np.float32, np.float64], strict=True
        ):
            coefficients, error = solve(fit, terms, dtype)
            lines.append(f"{condition}  // {dtype.__name__}: worst relative error {error:.1e}")
            lines += [f"    {coefficient.hex()}," for coefficient in coefficients]
        lines += ["#endif", "};"]
    HEADER.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
