"""The backend on the real MIOpen, with no GPU beneath it: `make test-rocm`."""

import ctypes
import re
import subprocess
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from layermark.backends.kernel import Request
from layermark.backends.miopen import MiOpen, _libraries, convolution, pooling
from layermark.backends.miopen._api import MIOPEN, ROCBLAS
from layermark.backends.miopen._bench import MiopenBench
from layermark.backends.miopen._solvers import NAIVE
from layermark.config.axes import PARSERS
from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Case, Options
from layermark.core.errors import Unsupported
from layermark.devices.native import override_variable
from layermark.layers import examples, parse_layer
from layermark.verify.inputs import make_inputs
from tests.in_process import conformance_cases
from tests.miopen.debian import LIBRARIES, hip_options
from tests.miopen.double.convolution import SOLVERS
from tests.miopen.refusals import miopen_refusal
from tests.windows import convolutions, poolings

pytestmark = pytest.mark.rocm

STREAM = 0x5700
LARGE = "convolution n=8 c=64 h=56 w=56 num_output=64 kernel_size=3 pad=1"
FILES = {"miopen": "libMIOpen.so", "rocblas": "librocblas.so"}


@pytest.fixture(scope="session")
def launches(debian, tmp_path_factory):
    """The name and the stream of each kernel. MIOpen must not have been loaded before this."""
    library = tmp_path_factory.mktemp("hip") / "no_device.so"
    source = Path(__file__).with_name("no_device.cpp")
    command = ["g++", "-std=c++17", "-shared", "-fPIC", *hip_options(debian), source, "-o", library]
    subprocess.run(command, check=True)
    seen = []
    record = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p)(
        lambda kernel, stream: seen.append((kernel.split()[0].decode(), stream))
    )
    hook = ctypes.c_void_p.in_dll(ctypes.CDLL(library, ctypes.RTLD_GLOBAL), "on_launch")
    hook.value = ctypes.cast(record, ctypes.c_void_p).value
    with pytest.MonkeyPatch.context() as patch:
        for name in ("MIOPEN_USER_DB_PATH", "MIOPEN_CUSTOM_CACHE_DIR"):
            patch.setenv(name, str(library.parent))
        patch.delenv("MIOPEN_FIND_MODE", raising=False)
        yield seen


@pytest.fixture
def real(debian, launches, monkeypatch):
    """The backend, with addresses but no memory. Debian's ROCm is let through, whichever it is."""
    addresses = count(1 << 40, 1 << 32)
    gpu = Mock(stream=SimpleNamespace(ptr=STREAM), libraries={})
    gpu.allocate = lambda size, _: size and next(addresses)
    gpu.runtime.driverGetVersion.return_value = 0
    monkeypatch.setattr("layermark.backends.miopen.Gpu", lambda *_: gpu)
    monkeypatch.setattr(_libraries, "_require", lambda *_: None)
    for name, file in FILES.items():
        monkeypatch.setenv(override_variable(name), str(debian / LIBRARIES / file))
    return MiOpen()


@pytest.fixture
def bench(real):
    with ExitStack() as cleanup:

        def lay_out(layer, layout=Layout.NCHW, precision=Precision.F32):
            case = Case(layer, Mode.FORWARD, precision, layout)
            return MiopenBench(real._native, Request(case, Options("gpu", "cold"), {}, cleanup))

        yield lay_out


@pytest.fixture
def raw(debian, launches):
    """MIOpen, for calls that the backend does not make."""
    return ctypes.CDLL(debian / LIBRARIES / FILES["miopen"])


def launch_each(backend, launches, case, pinned=None):
    """The kernels of each candidate's timed call."""
    kernels = {}
    with ExitStack() as cleanup:
        request = Request(case, Options("gpu", "cold"), make_inputs(case), cleanup, pinned)
        for candidate in backend.candidates(request):
            kernel = candidate.build(cleanup)
            launches.clear()
            kernel.run()
            assert {stream for _, stream in launches} <= {STREAM}
            kernels[kernel.implementation] = [name for name, _ in launches]
    return kernels


def lacked_before_rocm_7(backend, case):
    """Where MIOpen is built without Composable Kernel, as Debian's is."""
    is_spatial = case.layer.kind == "batchnorm" and case.layer.is_spatial
    lacks = is_spatial and (case.mode, case.layout) == (Mode.INFERENCE, Layout.NHWC)
    return lacks and backend.libraries["miopen"].version.startswith("3.4.") and "NotImplemented"


@pytest.mark.parametrize("layer", examples(), ids=str)
def test_miopen_launches_what_the_double_computes_and_refuses_the_rest(real, launches, layer):
    real._native.rocblas._handle = ctypes.CDLL(None)  # its products go to no_device.cpp
    surprises = []
    for case in conformance_cases(layer):
        words = miopen_refusal(case) or lacked_before_rocm_7(real, case)
        try:
            kernels = launch_each(real, launches, case)
            fits = not words and kernels and (all(kernels.values()) or "hipMemcpyAsync" in kernels)
        except (Unsupported, RuntimeError) as error:
            kernels, fits = error, isinstance(error, Unsupported) and words and words in str(error)
        surprises += [] if fits else [f"{case.id}: {kernels!r}"]
    assert not surprises, "\n".join(surprises)


@pytest.mark.parametrize("keys", ["", "dilation=2"])
@pytest.mark.parametrize("mode", [Mode.FORWARD, Mode.BACKWARD_DATA, Mode.BACKWARD_WEIGHTS])
def test_the_find_step_adds_solvers_that_a_later_round_can_name(real, launches, mode, keys):
    case = Case(parse_layer(f"{LARGE} {keys}"), mode, Precision.F16)
    guessed = launch_each(real, launches, case, pinned="heuristic")
    found = launch_each(real, launches, case)
    assert set(guessed) < set(found)
    for name in found:
        assert name in launch_each(real, launches, case, pinned=name)


@pytest.mark.parametrize("precision", [Precision.F32, Precision.BF16])
def test_a_reorder_is_launched(real, bench, launches, precision):
    layer = parse_layer("bypass n=2 c=3 d=4 h=5 w=6")
    laid = bench(layer, Layout.NHWC, precision)
    source = bench(layer, Layout.NCHW, precision).tensors["y"]
    launches.clear()
    laid.transform(source, laid.tensors["x"])()
    assert launches == [("SubTensorOpWithTransform3d", STREAM)]  # n, c and the image


def test_every_solvers_name_can_be_typed_and_the_doubles_are_real(real, raw):
    family = ctypes.c_int()
    numbers = [
        number
        for number in range(1, 300)
        if raw.miopenGetSolverIdConvAlgorithm(ctypes.c_uint64(number), ctypes.byref(family)) == 0
    ]
    names = {number: real._native.solver_name(number) for number in numbers}
    assert len(names) > 100
    assert all(PARSERS["algorithm"](name) == name.lower() for name in names.values())
    assert [n for n, name in names.items() if "ConvDirectNaive" in name] == list(NAIVE)
    for number, solver in SOLVERS.items():
        assert names[number] == re.sub("<(.*)>", r":\1", solver.name)


def test_the_versions_are_those_of_the_headers(real, debian):
    headers = {"miopen": "miopen/version.h", "rocblas": "rocblas/internal/rocblas-version.h"}
    for name, header in headers.items():
        text = (debian / "usr/include" / header).read_text()
        version = ".".join(re.findall(r"#define \w+_VERSION_(?:MAJOR|MINOR|PATCH) +(\d+)", text))
        assert re.match(rf"{version}\b", real.libraries[name].version)
        assert real.libraries[name].path == str((debian / LIBRARIES / FILES[name]).resolve())


@pytest.mark.parametrize(("api", "name"), [(MIOPEN, "miopen"), (ROCBLAS, "rocblas")])
def test_every_function_is_exported(debian, launches, api, name):
    library = ctypes.CDLL(debian / LIBRARIES / FILES[name])
    assert [function for function in api.prototypes if not hasattr(library, function)] == []


@pytest.mark.parametrize("name", FILES)
def test_a_status_is_raised_as_what_it_means(real, name):
    library = getattr(real._native, name)
    for constant, status in library.api.enums[library.api.status].items():
        raised = library._failure("call", status)
        assert (type(raised), str(raised)) == (_libraries._MEANINGS[constant], f"call: {constant}")
    assert type(library._failure("call", 3)) is RuntimeError


@pytest.mark.parametrize("layout", [Layout.NCHW, Layout.NHWC])
def test_convolution_shapes_agree(bench, raw, layout):
    for layer in convolutions():
        laid, shape = bench(layer, layout), (ctypes.c_int * len(layer.shape_keys))()
        source, result = "yx" if layer.is_transposed else "xy"
        described = (convolution.describe(layer, laid), laid.data(source)[0], laid.data("w")[0])
        arguments = (*map(ctypes.c_void_p, described), ctypes.byref(ctypes.c_int()), shape)
        assert raw.miopenGetConvolutionNdForwardOutputDim(*arguments) == 0, layer
        assert tuple(shape) == laid.tensors[result].shape, layer


def test_pooling_shapes_agree(bench, raw, monkeypatch):
    monkeypatch.setattr(MiopenBench, "unweighted", lambda _, family, descriptor, *rest: descriptor)
    for layer in poolings():
        laid, shape = bench(layer), (ctypes.c_int * len(layer.shape_keys))()
        described = map(ctypes.c_void_p, (pooling.prepare(layer, laid), laid.data("x")[0]))
        assert raw.miopenGetPoolingNdForwardOutputDim(*described, len(shape), shape) == 0, layer
        assert tuple(shape) == layer.output_shape, layer


@pytest.mark.parametrize("precision", [Precision.F32, Precision.F16, Precision.BF16])
@pytest.mark.parametrize("layout", [Layout.NCHW, Layout.NHWC])
@pytest.mark.parametrize(("depth", "rank"), [("", 4), ("d=6", 5)])
def test_a_descriptor_has_the_strides_and_the_size_of_what_we_store(
    bench, raw, depth, rank, layout, precision
):
    laid = bench(parse_layer(f"bypass n=2 c=3 h=4 w=5 {depth}"), layout, precision)
    descriptor, size = ctypes.c_void_p(laid.data("x")[0]), ctypes.c_size_t()
    shape, strides = (ctypes.c_int * rank)(), (ctypes.c_int * rank)()
    raw.miopenGetTensorDescriptor(descriptor, ctypes.byref(ctypes.c_int()), shape, strides)
    raw.miopenGetTensorNumBytes(descriptor, ctypes.byref(size))
    assert (tuple(shape), size.value) == (laid.tensors["x"].shape, laid.tensors["x"].size_bytes)
    assert tuple(sorted(range(rank), key=lambda axis: -strides[axis])) == layout.order(rank)


@pytest.mark.parametrize("keys", ["h=2 w=127", "h=15 w=17", "h=255 w=257", "d=3 h=5 w=17"])
def test_the_index_type_is_wide_enough_on_each_side_of_a_limit(real, launches, keys):
    window = (
        "kernel_size=2"
        if "d=" in keys
        else keys.replace("h=", "kernel_size_h=").replace("w=", "kernel_size_w=")
    )
    case = Case(parse_layer(f"pooling n=1 c=1 {keys} {window}"), Mode.FORWARD)
    assert launch_each(real, launches, case)["miopenPoolingForward"]
