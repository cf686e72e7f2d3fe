# cython: auto_pickle=False
"""Between PyTorch and the engine: which calls the kernels take, and their graph nodes.

Each drop-in here returns None for a call that is PyTorch's to answer or to refuse. This is compiled
because PyTorch's own small calls take a few microseconds, which the same steps in Python double.
"""

import sys
import warnings

import numpy as np
import torch
from torch.nn.functional import kl_div as pytorch_kl_div
from torch.nn.functional import logsigmoid

from fastinfo import _engine
from fastinfo._arrays import BFLOAT16_BITS
from fastinfo.compat.torch import _internals

cimport numpy as cnp
from cpython.exc cimport PyErr_Clear
from cpython.number cimport PyIndex_Check
from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.ref cimport Py_DECREF, Py_INCREF, PyObject
from libc.math cimport NAN, isfinite
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport free, malloc

cnp.import_array()

include "context.pxi"
include "tensors.pxi"
include "results.pxi"
include "limits.pxi"
include "softmax.pxi"
include "loss_node.pxi"
include "cross_entropy.pxi"
include "pointwise_losses.pxi"
