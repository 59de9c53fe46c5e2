"""rocBLAS's matrix products, on column-major matrices."""

from functools import partial

import numpy as np

from tests.cuda.fake.cupy._machine import machine
from tests.cuda.host_arrays import view
from tests.miopen.double.state import get, launch, library, require, scalar, scratch, update
from tests.miopen.double.tensors import BF16, FLOAT, HALF, TYPES

_PLAIN = 111
_TYPES = {150: TYPES[HALF], 151: TYPES[FLOAT], 168: TYPES[BF16]}
_STATUSES = {3: b"rocblas_status_invalid_pointer", 5: b"rocblas_status_internal_error"}


def rocblas_create_handle(handle):
    library.create(handle, kind="rocBLAS handle", device=machine.device, stream=None, room=0)


def rocblas_set_stream(handle, stream):
    update(handle, "rocBLAS handle", stream=stream)


def rocblas_set_workspace(handle, address, size):
    update(handle, "rocBLAS handle", room=len(scratch(address, size, size)))


def rocblas_get_version_string(text, size):
    text.value = b"5.0.0.host.double"[: size - 1]


def rocblas_status_to_string(status):
    return _STATUSES[status]


def _matrices(count, operation, rows, columns, address, data_type, leading, stride):
    """`rows` and `columns` are those after the operation."""
    plain = operation == _PLAIN
    require(leading >= (rows if plain else columns), "the leading dimension is too small")
    strides = (1, leading) if plain else (leading, 1)
    return view(address, _TYPES[data_type], (count, rows, columns), (stride, *strides))


@partial(launch, kind="rocBLAS handle")
def rocblas_gemm_strided_batched_ex(a_operation, b_operation, m, n, k, alpha, *rest):
    count, sums_type, algorithm, solution, flags = rest[17:]
    require(not (algorithm or solution or flags), "not the standard method")
    a = _matrices(count, a_operation, m, k, *rest[0:4])
    b = _matrices(count, b_operation, k, n, *rest[4:8])
    c, d = (_matrices(count, _PLAIN, m, n, *rest[at : at + 4]) for at in (9, 13))
    require(a.dtype == b.dtype == c.dtype == d.dtype, "the mix of types")
    products = np.float64(a)[..., None] * np.float64(b)[:, None]
    sums = np.cumsum(products, axis=2, dtype=_TYPES[sums_type])[:, :, -1]
    beta = scalar(rest[8])
    d[...] = scalar(alpha) * sums + (beta and beta * np.float64(c))


def rocblas_gemm_ex(*given):
    handle = get(given[0], "rocBLAS handle")
    if handle.stream and not handle.room:  # as for a product whose sum it splits
        machine.enqueue(handle.stream, "hipMallocAsync", 5)
    a, b, c, d = ((*given[at : at + 3], 0) for at in (7, 10, 14, 17))
    rocblas_gemm_strided_batched_ex(*given[:7], *a, *b, given[13], *c, *d, 1, *given[20:])
