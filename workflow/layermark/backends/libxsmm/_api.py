"""The functions, constants and structures of LIBXSMM 1.17 that we use."""

import ctypes

from layermark.devices.native import Api


def _integers(names: str) -> list[tuple[str, type[ctypes.c_int]]]:
    return [(name, ctypes.c_int) for name in names.split()]


_WINDOW = "R S u v pad_h pad_w pad_h_in pad_w_in pad_h_out pad_w_out"
_COMMON = "threads datatype_in datatype_out"


class ConvolutionDescriptor(ctypes.Structure):
    _fields_ = _integers(
        f"N C H W K {_WINDOW} {_COMMON} buffer_format filter_format algo options fuse_ops"
    )


class PoolingDescriptor(ctypes.Structure):
    _fields_ = _integers(f"N C H W {_WINDOW} {_COMMON} datatype_mask buffer_format pooling_type")


class FullyConnectedDescriptor(ctypes.Structure):
    _fields_ = _integers(f"N C K bn bk bc {_COMMON} buffer_format filter_format fuse_ops")


class DataLayout(ctypes.Structure):
    """Its dimensions are listed from the innermost."""

    _fields_ = (
        ("dim_type", ctypes.POINTER(ctypes.c_int)),
        ("dim_size", ctypes.POINTER(ctypes.c_uint)),
        *_integers("num_dims format datatype tensor_type"),
    )


_PASS, _ROLE = "libxsmm_dnn_compute_kind", "libxsmm_dnn_tensor_type"
_LAYOUT = "libxsmm_dnn_tensor_datalayout"


def function_of(family: str, verb: str) -> str:
    """Convolution came first, and most of its functions do not name it."""
    if verb in ("create", "destroy"):
        return f"libxsmm_dnn_{verb}_{'conv_layer' if family == 'conv' else family}"
    return f"libxsmm_dnn_{verb}" if family == "conv" else f"libxsmm_dnn_{family}_{verb}"


def _declarations(family: str) -> str:
    handle = f"{family}_t"  # like tensor_t, our name for a pointer to an opaque structure
    scratch_of = f"{handle}, {_PASS}" if family == "conv" else handle
    verbs = {
        "create": (handle, f"libxsmm_dnn_{family}_desc, unsigned *"),
        "destroy": ("unsigned", handle),
        "create_tensor_datalayout": (f"{_LAYOUT} *", f"{handle}, {_ROLE}, unsigned *"),
        "get_scratch_size": ("size_t", f"{scratch_of}, unsigned *"),
        "bind_scratch": ("unsigned", f"{scratch_of}, void *"),
        "bind_tensor": ("unsigned", f"{handle}, tensor_t, {_ROLE}"),
        "execute_st": ("unsigned", f"{handle}, {_PASS}, int, int"),
    }
    return "".join(
        f"{result} {function_of(family, verb)}({parameters});"
        for verb, (result, parameters) in verbs.items()
    )


def _named(prefix: str, **values: int) -> dict[str, int]:
    return {f"LIBXSMM_DNN_{prefix}{name}": value for name, value in values.items()}


XSMM = Api(
    declarations=f"""
    void libxsmm_init();
    char * libxsmm_get_target_arch();
    int libxsmm_get_target_archid();
    void libxsmm_matcopy(void *, void *, unsigned, int, int, int, int);
    void libxsmm_otrans(void *, void *, unsigned, int, int, int, int);

    char * libxsmm_dnn_get_error(unsigned);
    tensor_t libxsmm_dnn_link_tensor({_LAYOUT} *, void *, unsigned *);
    unsigned libxsmm_dnn_destroy_tensor(tensor_t);
    unsigned libxsmm_dnn_destroy_tensor_datalayout({_LAYOUT} *);
    {"".join(map(_declarations, ("conv", "pooling", "fullyconnected")))}
    """,
    status="unsigned",
    enums={
        _PASS: _named("COMPUTE_KIND_", FWD=0, BWD=1, UPD=2),
        _ROLE: _named("REGULAR_", INPUT=0, OUTPUT=5, FILTER=10, CHANNEL_BIAS=15)
        | _named("GRADIENT_", INPUT=3, OUTPUT=6, FILTER=12, CHANNEL_BIAS=16)
        | _named("POOLING_", MASK=33),
        "libxsmm_dnn_tensor_dimtype": _named("TENSOR_DIMTYPE_", N=0, H=1, W=2, C=3, K=4, R=5, S=6),
        "libxsmm_dnn_datatype": _named("DATATYPE_", F32=1, BF16=2, I32=4),
        "libxsmm_dnn_tensor_format": _named(
            "TENSOR_FORMAT_", LIBXSMM=1, NHWC=2, RSCK=8, CKPACKED=64, NCPACKED=128
        ),
        "libxsmm_dnn_conv_algo": _named("CONV_ALGO_", DIRECT=1),
        "libxsmm_dnn_conv_option": _named("CONV_OPTION_", OVERWRITE=1),
        "libxsmm_dnn_pooling_type": _named("POOLING_", MAX=1, AVG=2),
        "libxsmm_dnn_fullyconnected_fuse_op": _named("FULLYCONNECTED_FUSE_", NONE=0, BIAS=1),
    },
    structs={
        "libxsmm_dnn_conv_desc": ConvolutionDescriptor,
        "libxsmm_dnn_pooling_desc": PoolingDescriptor,
        "libxsmm_dnn_fullyconnected_desc": FullyConnectedDescriptor,
        _LAYOUT: DataLayout,
    },
    macros={"LIBXSMM_X86_AVX2": 1006, "LIBXSMM_X86_AVX512": 1007, "LIBXSMM_X86_AVX512_CORE": 1020},
)

CONSTANTS = {
    name.removeprefix("LIBXSMM_DNN_"): value
    for members in XSMM.enums.values()
    for name, value in members.items()
}
