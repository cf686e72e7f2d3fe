"""Seeded inputs for a case, in each pattern of values, dtype and layout."""

from functools import cached_property

import numpy as np

from fastinfo.bench.cases import Data, Function


def numpy_dtype(name: str) -> np.dtype:
    if name == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(name)


def smallest_normal(dtype: str) -> float:
    # bfloat16 has the exponent range of float32.
    return float(np.finfo(np.dtype("float32" if dtype == "bfloat16" else dtype)).tiny)


class Dataset:
    """The arrays that `data` describes. Each is made when first needed, then shared."""

    def __init__(self, data: Data, file_values: np.ndarray | None = None) -> None:
        self.data = data
        self._file_values = file_values

    def arguments(self, function: Function) -> list[np.ndarray]:
        return [getattr(self, name) for name in function.inputs]

    @cached_property
    def logits(self) -> np.ndarray:
        return self.store(self._scores)

    @cached_property
    def other_logits(self) -> np.ndarray:
        return self.store(self._other_scores)

    @cached_property
    def probs(self) -> np.ndarray:
        if self._file_values is not None and not (self._file_values < 0).any():
            return self.logits  # the file already holds probabilities or counts
        return self._store_softmax(self._scores)

    @cached_property
    def other_probs(self) -> np.ndarray:
        return self._store_softmax(self._other_scores)

    @cached_property
    def labels(self) -> np.ndarray:
        labels = self._favourites.copy()
        if self.data.pattern == "confident":  # a trained model is still wrong now and then
            labels.reshape(-1)[::10] = 0
        return labels.squeeze(self.data.axis)

    @cached_property
    def binary_labels(self) -> np.ndarray:
        return self.store(_random("binary").integers(2, size=self.data.shape, dtype=np.uint8))

    @cached_property
    def variances(self) -> np.ndarray:
        return self.store(_random("variances").uniform(0.5, 2.0, self.data.shape))

    @cached_property
    def features(self) -> np.ndarray:
        return self.store(_random("features").standard_normal(self.data.shape[:2]))

    @cached_property
    def coef(self) -> np.ndarray:
        _, width, classes = self.data.shape
        return self.store(_random("coef").normal(0.0, 3 / np.sqrt(width), (classes, width)))

    @cached_property
    def linear_labels(self) -> np.ndarray:
        rows, _, classes = self.data.shape
        return _random("labels").integers(classes, size=rows)

    @cached_property
    def _favourites(self) -> np.ndarray:
        """One class a row, which is never masked and wins the confident rows."""
        shape = list(self.data.shape)
        classes, shape[self.data.axis] = shape[self.data.axis], 1
        return _random("labels").integers(classes, size=shape)

    @cached_property
    def _scores(self) -> np.ndarray:
        return self._draw("first") if self._file_values is None else self._file_values

    @cached_property
    def _other_scores(self) -> np.ndarray:
        if self.data.pattern == "near-equal":
            return self._scores + _random("noise").normal(0.0, 1e-3, self.data.shape)
        return self._draw("second")

    def _draw(self, stream: str) -> np.ndarray:
        pattern, axis, random = self.data.pattern, self.data.axis, _random(stream)
        scores = random.normal(0.0, 100.0 if pattern == "spread" else 3.0, self.data.shape)
        if pattern == "offset":
            scores += random.uniform(-150.0, 150.0, self._favourites.shape)
        elif pattern == "confident":
            np.put_along_axis(scores, self._favourites, 40.0, axis)
        elif pattern in ("clustered", "equal-rows"):
            # Both inputs of a pair share the centres, so that their rows are close to each other.
            count, spread = (2, 0.01) if pattern == "clustered" else (1, 0.0)
            centres = _random("centres").normal(0.0, 3.0, (count, scores.shape[1]))
            scores = centres[random.integers(count, size=len(scores))] + spread * scores
        elif pattern in ("masked-inf", "masked-1e9", "sparse"):
            # Both inputs of a pair share the mask, so that their divergence is finite.
            masked = _random("mask").random(scores.shape) < (0.9 if pattern == "sparse" else 0.5)
            np.put_along_axis(masked, self._favourites, False, axis)
            scores[masked] = -1e9 if pattern == "masked-1e9" else -np.inf
        return scores

    def _store_softmax(self, scores: np.ndarray) -> np.ndarray:
        probs = np.subtract(scores, scores.max(self.data.axis, keepdims=True), dtype=np.float64)
        np.exp(probs, out=probs)
        probs /= probs.sum(self.data.axis, keepdims=True)
        # In float16 most of a long row would round to zero and make every divergence infinite.
        np.maximum(probs, smallest_normal(self.data.dtype), out=probs, where=probs > 0)
        if self.data.pattern == "empty-rows":
            probs[1::2] = 0
        elif self.data.pattern == "heavy-row":
            probs[0] *= 60_000  # near the most that float16 holds
        return self.store(probs)

    def store(self, values: np.ndarray) -> np.ndarray:
        """Copy `values` into the dtype and layout of the case."""
        dtype, layout = numpy_dtype(self.data.dtype), self.data.layout
        if values.ndim == 0:
            return values.astype(dtype)
        *outer, last = values.shape
        if layout == "sliced":
            stored = np.zeros((*outer, last + 1), dtype)[..., :-1]
        elif layout == "strided":
            stored = np.zeros((*outer, 2 * last), dtype)[..., ::2]
        else:
            stored = np.empty(values.shape, dtype, order="F" if layout == "fortran" else "C")
        with np.errstate(over="ignore"):  # -1e9 becomes -inf in float16
            stored[...] = values
        return stored


def _random(stream: str) -> np.random.Generator:
    """A generator seeded by name, so an array does not depend on which others were made."""
    return np.random.default_rng(list(stream.encode()))
