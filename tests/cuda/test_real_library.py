"""What the real cuDNN and cuBLAS answer without a GPU."""

import ctypes
from contextlib import ExitStack
from dataclasses import replace
from importlib import metadata
from types import SimpleNamespace

import pytest

from layermark.backends.cudnn import convolution, lrn, pooling
from layermark.backends.cudnn._api import CUBLAS, CUDNN
from layermark.backends.cudnn._bench import CudnnBench
from layermark.backends.cudnn._libraries import CudnnLibraries
from layermark.backends.kernel import Request
from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case, Options
from layermark.core.errors import Unavailable, Unsupported
from layermark.devices.native import override_variable
from layermark.layers import parse_layer
from tests.cuda import wheels
from tests.windows import convolutions, poolings


@pytest.fixture
def libraries(monkeypatch):
    wheels.cudnn_library(), wheels.cublas_library()
    for name in ("cudnn", "cublas"):
        monkeypatch.delenv(override_variable(name), raising=False)
    return CudnnLibraries(SimpleNamespace(allocate=lambda *_: 0))


@pytest.fixture
def bench(libraries):
    """Lays out a layer with real descriptors, but with no handle and no memory."""
    libraries.cudnn_handle = None
    with ExitStack() as cleanup:

        def lay_out(layer, layout=Layout.NCHW, precision=Precision.F32):
            case = Case(layer, Mode.FORWARD, precision, layout)
            return CudnnBench(libraries, Request(case, Options("gpu", "cold"), {}, cleanup))

        yield lay_out


def test_the_loader_finds_the_wheels(libraries):
    found = {"cudnn": wheels.cudnn_library(), "cublas": wheels.cublas_library()}
    for name, wheel in {"cudnn": "nvidia-cudnn-cu13", "cublas": "nvidia-cublas"}.items():
        version = metadata.version(wheel).rpartition(".")[0]
        assert libraries.versions[name] == (version, str(found[name].resolve()))


def test_a_library_that_is_not_there_is_unavailable(tmp_path, monkeypatch):
    monkeypatch.setenv(override_variable("cudnn"), str(tmp_path / "absent.so"))
    with pytest.raises(Unavailable, match=r"absent\.so.*pip install"):
        CudnnLibraries(None)


@pytest.mark.parametrize(
    ("api", "find"), [(CUDNN, wheels.cudnn_library), (CUBLAS, wheels.cublas_library)]
)
def test_every_function_is_exported(api, find):
    library = ctypes.CDLL(find())
    assert [name for name in api.prototypes if not hasattr(library, name)] == []


@pytest.mark.parametrize("layout", [Layout.NCHW, Layout.NHWC])
def test_convolution_shapes_agree(bench, layout):
    for layer in convolutions():
        laid, shape = bench(layer, layout), (ctypes.c_int * len(layer.shape_keys))()
        source, result = "yx" if layer.is_transposed else "xy"
        weights, _ = laid.filter(laid.tensors["w"])
        descriptor = convolution._describe(layer, laid, "CUDNN_DEFAULT_MATH")
        described = (descriptor, laid.data(source)[0], weights)
        laid.cudnn("cudnnGetConvolutionNdForwardOutputDim", *described, len(shape), shape)
        assert tuple(shape) == laid.tensors[result].shape, layer


def test_pooling_shapes_agree(bench, monkeypatch):
    monkeypatch.setattr(CudnnBench, "unweighted", lambda _, family, descriptor: descriptor)
    advise = ctypes.CDLL(wheels.cudnn_library()).cudnnGetPoolingNdForwardOutputDim
    for layer in poolings():
        laid, shape = bench(layer), (ctypes.c_int * len(layer.shape_keys))()
        described = map(ctypes.c_void_p, (pooling.prepare(layer, laid), laid.data("x")[0]))
        assert advise(*described, len(shape), shape) == 0, layer
        assert tuple(shape) == layer.output_shape, layer


@pytest.mark.parametrize("precision", Precision)
@pytest.mark.parametrize("layout", [Layout.NCHW, Layout.NHWC])
@pytest.mark.parametrize(("depth", "rank"), [("", 4), ("d=6", 5)])
def test_a_descriptor_has_the_strides_and_the_size_of_what_we_store(
    bench, depth, rank, layout, precision
):
    laid = bench(parse_layer(f"bypass n=2 c=3 h=4 w=5 {depth}"), layout, precision)
    library, descriptor = ctypes.CDLL(wheels.cudnn_library()), ctypes.c_void_p(laid.data("x")[0])
    unused, size = ctypes.c_int(), ctypes.c_size_t()
    shape, strides = (ctypes.c_int * rank)(), (ctypes.c_int * rank)()
    library.cudnnGetTensorNdDescriptor(
        descriptor, rank, *[ctypes.byref(unused)] * 2, shape, strides
    )
    library.cudnnGetTensorSizeInBytes(descriptor, ctypes.byref(size))
    assert (tuple(shape), size.value) == (laid.tensors["x"].shape, laid.tensors["x"].size_bytes)
    assert tuple(sorted(range(rank), key=lambda axis: -strides[axis])) == layout.order(rank)


@pytest.mark.parametrize(
    ("key", "last_allowed", "first_refused"),
    [("local_size", 16, 17), ("k", 1e-5, 0.99e-5), ("beta", 0.01, 0.0099)],
)
def test_our_limits_on_lrn_are_the_librarys(bench, monkeypatch, key, last_allowed, first_refused):
    monkeypatch.setattr(
        CudnnBench, "unweighted", lambda _, family, descriptor, mode, view: descriptor
    )
    allowed = parse_layer(f"lrn n=1 c=20 {key}={last_allowed}")
    refused, laid = replace(allowed, **{key: first_refused}), bench(allowed)
    descriptor = lrn.prepare(allowed, laid)
    with pytest.raises(Unsupported):
        lrn.prepare(refused, laid)
    settings = (refused.local_size, refused.alpha, refused.beta, refused.k)
    with pytest.raises(RuntimeError, match="BAD_PARAM"):
        laid.cudnn("cudnnSetLRNDescriptor", descriptor, *settings)


@pytest.mark.parametrize(
    ("shape", "failure", "words"),
    [
        ((1, 0, 1, 1), RuntimeError, r"cudnnSetTensorNdDescriptorEx: CUDNN_STATUS_BAD_PARAM \S"),
        ((2**16, 2**16, 1, 1), Unsupported, "CUDNN_STATUS_NOT_SUPPORTED"),
    ],
)
def test_a_refusal_is_raised_as_what_it_means(bench, shape, failure, words):
    laid = bench(parse_layer("bypass n=1 c=1"))
    described = (laid.descriptor("Tensor"), "CUDNN_TENSOR_NCHW", "CUDNN_DATA_FLOAT")
    with pytest.raises(failure, match=words):
        laid.cudnn("cudnnSetTensorNdDescriptorEx", *described, len(shape), shape)


def test_a_refusal_of_cublas_is_named(libraries):
    with pytest.raises(RuntimeError, match="cublasSetStream_v2: CUBLAS_STATUS_NOT_INITIALIZED"):
        libraries.cublas("cublasSetStream_v2", None, None)


@pytest.mark.parametrize(
    ("library", "status", "name", "failure"),
    [
        ("cudnn", 4003, "HOST_ALLOCATION_FAILED", MemoryError),
        ("cudnn", 4000, "INTERNAL_ERROR", RuntimeError),
        ("cudnn", 5003, "EXECUTION_FAILED_CUDART", RuntimeError),
        ("cublas", 3, "ALLOC_FAILED", MemoryError),
        ("cublas", 8, "ARCH_MISMATCH", Unsupported),
        ("cublas", 15, "NOT_SUPPORTED", Unsupported),
        ("cublas", 13, "EXECUTION_FAILED", RuntimeError),
    ],
)
def test_statuses_that_need_a_gpu_keep_their_meaning(libraries, library, status, name, failure):
    raised = getattr(libraries, f"_{library}_failure")("call", status)
    assert type(raised) is failure
    assert name in str(raised)
