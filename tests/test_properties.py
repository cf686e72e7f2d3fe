"""Hypothesis over the table of functions: any shape, axis, layout and dtype, and any values."""

import awkward
import numpy as np
from functions import ALL_CASES, KERNEL_CASES, SAMPLE, Draw, each
from hypothesis import assume, given
from hypothesis import strategies as st
from oracle import (
    NEGLIGIBLE_DIVERGENCE,
    assert_close,
    call,
    expect,
    extended,
    needs_long_double,
    on_each_isa,
)

LENGTHS = st.sampled_from([1, 2, 3, 4, 7, 16, 17, 29, 40, 130])
SHAPES = st.lists(LENGTHS, min_size=1, max_size=4).filter(lambda shape: np.prod(shape) < 10_000)
SEEDS = st.integers(0, 2**16)


def axes_of(shape):
    single = st.integers(-len(shape), len(shape) - 1)
    several = st.lists(st.integers(0, len(shape) - 1), min_size=1, unique=True).map(tuple)
    return st.one_of(single, single, several, st.none())


@each(ALL_CASES)
@given(data=st.data(), shape=SHAPES, dtype=st.sampled_from(awkward.FLOATS * 3 + awkward.DTYPES))
def test_any_array_matches_the_reference(case, data, shape, dtype):
    axis = data.draw(axes_of(shape))
    assume(case.accepts(shape, axis))
    draw = Draw(tuple(shape), axis, dtype, data.draw(SEEDS))
    case.check(draw, lambda array: data.draw(st.sampled_from(awkward.LAYOUTS))(array))


class Spiked(Draw):
    """Rows at an offset and a spread, with masks and broken values dropped in."""

    def __init__(self, shape, axis, dtype, seed, spread, offset, spikes):
        super().__init__(shape, axis, dtype, seed)
        self.spread, self.offset, self.spikes = spread, offset, spikes

    def spiked(self, values, transform):
        for value, share in self.spikes:
            values[self.rng.random(self.shape) < share] = value
        with np.errstate(over="ignore", under="ignore"):
            return self.cast(transform(values))

    def logits(self):
        values = self.offset + self.spread * self.rng.standard_normal(self.shape)
        return self.spiked(values, np.asarray)

    def counts(self):
        return self.spiked(min(self.spread, 15) * self.rng.standard_normal(self.shape), np.exp)


SPIKES = st.tuples(
    st.sampled_from([-np.inf, -np.inf, -1e9, -95.0, 0.0, 60.0, np.inf, np.nan]),
    st.sampled_from([0.01, 0.3, 0.9]),
)


@needs_long_double
@each([case for case in KERNEL_CASES if case is not SAMPLE])
@given(
    draw=st.builds(
        Spiked,
        shape=st.tuples(st.sampled_from([1, 3, 19]), LENGTHS),
        axis=st.sampled_from([-1, 0]),
        dtype=st.sampled_from([np.float32, np.float64]),
        seed=SEEDS,
        spread=st.sampled_from([1e-3, 1.0, 10.0, 60.0, 500.0]),
        offset=st.sampled_from([0.0, 90.0, -150.0, 1e4]),
        spikes=st.lists(SPIKES, max_size=2),
    )
)
def test_any_values_match_the_reference(case, draw):
    args, options = case.arguments(draw)
    wanted = expect(case.name, *map(extended, args), **{k: extended(v) for k, v in options.items()})

    # Rounding count + pseudocount to float64 leaves an absolute error too.
    floor = NEGLIGIBLE_DIVERGENCE * (1e6 if "pseudocount" in options else 1)

    def compare():
        results = call(case.name, *args, **options)
        for part, (got, want) in enumerate(zip(results, wanted, strict=True)):
            if case.name == "perplexity":  # exp magnifies the rounding of a large loss
                got, want = np.log(got), np.log(np.float64(want))
            cancels = part in case.cancelling or case.name == "perplexity"
            rtol = 3e-5 if draw.dtype == np.float32 else 1e-10
            assert_close(got, want, rtol, scale=1.0 if cancels else floor)

    with np.errstate(over="ignore"):
        on_each_isa(compare)
