"""The kernels, compiled once for each instruction set and each of float and double.

Python sees only `table`, a capsule that it hands to the engine.
"""

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport log as scalar_log
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

# The words that every included file uses. Each one cimports its own mathematics by name.
from fastinfo._native.job.job cimport *
from fastinfo._native.loop.step cimport *
from fastinfo._native.loop.sweep cimport *
from fastinfo._native.loop.types cimport *
from fastinfo._native.simd.lanes cimport *

# Layouts, dtypes and threads.
include "_native/loop/scheduler.pxi"
include "_native/loop/plan.pxi"
include "_native/loop/staging.pxi"
include "_native/loop/tiles.pxi"
include "_native/loop/traversal.pxi"
include "_native/loop/short_run.pxi"
include "_native/loop/whole_rows.pxi"
include "_native/loop/stack.pxi"
include "_native/loop/pairs.pxi"

# Passes that several kernels make.
include "_native/maths/preparations.pxi"
include "_native/maths/normalise.pxi"
include "_native/maths/selection.pxi"

# The kernels. Each file registers its own.
include "_native/kernels/registry.pxi"
include "_native/kernels/operands.pxi"
include "_native/kernels/pointwise/frame.pxi"
include "_native/kernels/pointwise/functions.pxi"
include "_native/kernels/pointwise/information_terms.pxi"
include "_native/kernels/pointwise/losses.pxi"
include "_native/kernels/rows/softmax.pxi"
include "_native/kernels/rows/cross_entropy.pxi"
include "_native/kernels/rows/entropy.pxi"
include "_native/kernels/rows/divergence.pxi"
include "_native/kernels/rows/kl_product.pxi"
include "_native/kernels/rows/logit_divergence.pxi"
include "_native/kernels/rows/kl_by_parts.pxi"
include "_native/kernels/rows/token_stats.pxi"
include "_native/kernels/rows/top_k.pxi"
include "_native/kernels/rows/sample.pxi"
include "_native/kernels/rows/backward.pxi"
include "_native/kernels/rows/measure_gradients.pxi"
include "_native/kernels/rows/weighted_logsumexp.pxi"
include "_native/kernels/matrix/ensemble.pxi"
include "_native/kernels/matrix/mutual_information.pxi"
include "_native/kernels/matrix/pairwise.pxi"

table = PyCapsule_New(&module, "fastinfo.kernels", NULL)
