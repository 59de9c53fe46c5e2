"""Makes the real cuDNN log calls without a GPU: `python cudnn_calls.py DEVICE.json`.

cuDNN logs a call's descriptors before it refuses the null handle, so no card is needed.
"""

import ctypes
import os
import sys
from contextlib import suppress
from pathlib import Path

from layermark.backends._shared.nvidia import load_compiler, load_cudnn
from layermark.backends.cudnn._api import CUDNN
from layermark.devices.native import OUT, NativeLibrary, load

ONE, ZERO, DATA = ctypes.pointer(ctypes.c_float(1)), ctypes.pointer(ctypes.c_float(0)), 0x1000
NAN = "CUDNN_PROPAGATE_NAN"


class Refused(Exception):
    pass


library = load_cudnn()
cudnn = NativeLibrary(library, CUDNN, lambda function, status: Refused(function, status))


def in_child(call):
    """Some functions crash on the null handle after they have logged."""
    if not (child := os.fork()):
        with suppress(Refused):
            call()
        os._exit(0)
    os.waitpid(child, 0)


def launch(function, *arguments):
    in_child(lambda: cudnn(f"cudnn{function}", None, *arguments))


def descriptor(kind, setter, *arguments):
    made = cudnn(f"cudnnCreate{kind}Descriptor", OUT)
    cudnn(f"cudnnSet{setter}", made, *arguments)
    return made


def tensor(*dims, dtype="HALF", layout="NHWC"):
    formats = (f"CUDNN_TENSOR_{layout}", f"CUDNN_DATA_{dtype}")
    return descriptor("Tensor", "TensorNdDescriptorEx", *formats, len(dims), dims), DATA


def weights(*dims, dtype="HALF", layout="NHWC"):
    formats = (f"CUDNN_DATA_{dtype}", f"CUDNN_TENSOR_{layout}")
    return descriptor("Filter", "FilterNdDescriptor", *formats, len(dims), dims), DATA


def window(pad, stride, dilation, groups=1, math="DEFAULT"):
    sizes = (len(pad), pad, stride, dilation, "CUDNN_CROSS_CORRELATION", "CUDNN_DATA_FLOAT")
    made = descriptor("Convolution", "ConvolutionNdDescriptor", *sizes)
    cudnn("cudnnSetConvolutionGroupCount", made, groups)
    cudnn("cudnnSetConvolutionMathType", made, f"CUDNN_{math}_MATH")
    return made


def activation(mode, coef=0.0):
    return descriptor("Activation", "ActivationDescriptor", f"CUDNN_ACTIVATION_{mode}", NAN, coef)


def convolutions():
    x, w, y = tensor(2, 8, 9, 11), weights(6, 4, 3, 2), tensor(2, 6, 5, 9)
    conv, rest = window((1, 0), (2, 1), (1, 2), groups=2), (DATA, 0, ZERO)
    forward, data, filters = (
        f"CUDNN_CONVOLUTION_{name}"
        for name in ("FWD_ALGO_GEMM", "BWD_DATA_ALGO_1", "BWD_FILTER_ALGO_1")
    )
    launch("GetConvolutionForwardWorkspaceSize", x[0], w[0], conv, y[0], forward, OUT)
    for _ in range(3):
        launch("ConvolutionForward", ONE, *x, *w, conv, forward, *rest, *y)
    launch("ConvolutionBackwardData", ONE, *w, *y, conv, data, *rest, *x)
    launch("ConvolutionBackwardFilter", ONE, *x, *y, conv, filters, *rest, *w)
    fused = (*y, *tensor(1, 6, 1, 1), activation("RELU"), *y)
    launch("ConvolutionBiasActivationForward", ONE, *x, *w, conv, forward, *rest, *fused)
    plain = {"dtype": "FLOAT", "layout": "NCHW"}
    x, w = tensor(1, 3, 4, 5, 6, **plain), weights(2, 3, 1, 1, 1, **plain)
    for math in ("FMA", "DEFAULT"):
        conv, y = window((0,) * 3, (1,) * 3, (1,) * 3, math=math), tensor(1, 2, 4, 5, 6, **plain)
        launch("ConvolutionForward", ONE, *x, *w, conv, forward, *rest, *y)


def other_layers():
    x, y, channels = tensor(2, 8, 9, 11), tensor(2, 8, 4, 6), tensor(1, 8, 1, 1, dtype="FLOAT")
    forward, backward = (ONE, *x, ZERO, *x), (ONE, *x, *x, *x, ZERO, *x)
    mean = "CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING"
    pool = descriptor("Pooling", "PoolingNdDescriptor", mean, NAN, 2, (3, 2), (0, 1), (2, 2))
    launch("PoolingForward", pool, ONE, *x, ZERO, *y)
    launch("PoolingBackward", pool, ONE, *y, *y, *x, ZERO, *x)
    launch("ActivationForward", activation("CLIPPED_RELU", 3.0), *forward)
    launch("ActivationBackward", activation("TANH"), *backward)
    launch("ActivationForward", activation("SWISH"), *forward)
    lrn = descriptor("LRN", "LRNDescriptor", 3, 0.001, 0.5, 2.0), "CUDNN_LRN_CROSS_CHANNEL_DIM1"
    launch("LRNCrossChannelForward", *lrn, *forward)
    launch("LRNCrossChannelBackward", *lrn, *backward)
    softmax = "CUDNN_SOFTMAX_LOG", "CUDNN_SOFTMAX_MODE_INSTANCE"
    launch("SoftmaxForward", *softmax, *forward)
    launch("SoftmaxBackward", *softmax, ONE, *x, *x, ZERO, *x)
    spatial, alone = "CUDNN_BATCHNORM_SPATIAL_PERSISTENT", "CUDNN_BATCHNORM_OPS_BN"
    scalars, none, rest = (ONE, ZERO), (None, None), (DATA, DATA, None, DATA, 0, DATA, 0)
    norm = (*channels, DATA, DATA, DATA, 0.001)
    launch("BatchNormalizationForwardInference", spatial, *scalars, *x, *x, *norm)
    norm = (*channels, DATA, 0.25, DATA, DATA, 0.001, *rest)
    launch("BatchNormalizationForwardTrainingEx", spatial, alone, *scalars, *x, *none, *x, *norm)
    norm = (*x, *none, *x, *none, *x, *channels, DATA, DATA, DATA, 0.001, *rest)
    launch("BatchNormalizationBackwardEx", spatial, alone, *scalars, *scalars, *norm)
    product = descriptor(
        "OpTensor", "OpTensorDescriptor", "CUDNN_OP_TENSOR_MUL", "CUDNN_DATA_FLOAT", NAN
    )
    launch("OpTensor", product, ONE, *x, *forward)
    launch("AddTensor", ONE, *x, ONE, *x)
    launch("AddTensor", ONE, *tensor(1, 8, 1, 1), ONE, *x)
    indices = "CUDNN_REDUCE_TENSOR_NO_INDICES", "CUDNN_32BIT_INDICES"
    average = ("CUDNN_REDUCE_TENSOR_AVG", "CUDNN_DATA_FLOAT", NAN, *indices)
    reduction = descriptor("ReduceTensor", "ReduceTensorDescriptor", *average)
    launch("ReduceTensor", reduction, None, 0, DATA, 0, ONE, *x, ZERO, *tensor(2, 8, 1, 1))
    launch("TransformTensor", ONE, *tensor(2, 8, 9, 11, layout="NCHW"), ZERO, *x)
    dropout = cudnn("cudnnCreateDropoutDescriptor", OUT)
    launch("DropoutForward", dropout, *x, *x, DATA, 0)
    launch("DropoutBackward", dropout, *x, *x, DATA, 0)


def backend(kind, *attributes):
    """A descriptor of the graph API. The numbers are those of the enums in cudnn_graph.h."""
    made = ctypes.c_void_p()
    library.cudnnBackendCreateDescriptor(kind, ctypes.byref(made))
    for name, (element, ctype), values in attributes:
        array, count = (ctype * len(values))(*values), ctypes.c_int64(len(values))
        assert not library.cudnnBackendSetAttribute(made, name, element, count, array), name
    if attributes:
        assert not library.cudnnBackendFinalize(made), kind
    return made


def plans(device):
    """Through the C API, since the frontend stops a null handle before cudnnBackendExecute."""
    dtype, number, mode = (1, ctypes.c_int), (3, ctypes.c_int64), (7, ctypes.c_int)
    pointer, inner, text = (6, ctypes.c_void_p), (15, ctypes.c_void_p), (24, ctypes.c_char)

    def image(uid, n, c, h, w):
        sizes = (902, number, [n, c, h, w]), (903, number, [c * h * w, h * w, w, 1])
        return backend(17, (900, number, [16]), (901, dtype, [2]), *sizes, (906, number, [uid]))

    steps = [(name, number, [1, 1]) for name in (102, 103)]
    pads = (104, number, [2, 0]), (105, number, [0, 0])
    conv = backend(1, (100, dtype, [0]), (101, mode, [1]), (106, number, [2]), *steps, *pads)
    operands = conv, image(1, 8, 4, 3, 1), image(2, 2, 4, 9, 11), image(3, 2, 8, 9, 11)
    operation = backend(10, *((702 + at, inner, [each]) for at, each in enumerate(operands)))
    card, graph = backend(38, (2702, text, device.encode())), backend(15, (801, inner, [operation]))
    engine = backend(2, (1300, inner, [graph]), (1301, number, [0]), (1307, inner, [card]))
    plan = backend(5, (401, inner, [backend(3, (300, inner, [engine]))]), (407, inner, [card]))
    buffers = (1000, number, [1, 2, 3]), (1001, pointer, [DATA] * 3), (1003, pointer, [DATA])
    buffers = backend(16, *buffers)
    for _ in range(2):
        in_child(lambda: library.cudnnBackendExecute(None, plan, buffers))
    sizes = (1703, number, [0, 1]), (1704, number, [0, 1]), (1705, number, [2, 2])
    maximum = (1700, (21, ctypes.c_int), [3]), (1701, dtype, [0]), (1708, (22, ctypes.c_int), [1])
    window = backend(24, *maximum, (1702, number, [2]), *sizes, (1706, number, [3, 2]))
    x, y = (1710, inner, [image(1, 2, 8, 9, 11)]), (1711, inner, [image(2, 2, 8, 4, 6)])
    backend(15, (801, inner, [backend(25, x, y, (1716, inner, [window]))]))


def graphs(device):
    """As PyTorch and JAX call cuDNN: through its frontend."""
    import cudnn as frontend

    card, half, single = (
        frontend.create_device_properties(device),
        frontend.data_type.BFLOAT16,
        frontend.data_type.FLOAT,
    )

    def graph():
        types = {"intermediate_data_type": single, "compute_data_type": single}
        return frontend.pygraph(device_property=card, io_data_type=half, sm_version=90, **types)

    def image(made, n, c, h, w, **more):
        return made.tensor(dim=[n, c, h, w], stride=[c * h * w, 1, w * c, c], **more)

    def finish(made, *outputs):
        for output in filter(None, outputs):
            output.set_output(True)
        made.validate()
        made.build_operation_graph()
        return made

    keys = {"pre_padding": [1, 0], "post_padding": [1, 0], "stride": [2, 1], "dilation": [1, 1]}
    g = graph()
    y = g.conv_fprop(image(g, 2, 16, 9, 11), image(g, 32, 8, 3, 2), **keys)
    finish(g, g.relu(g.bias(y, image(g, 1, 32, 1, 1))))
    g = graph()
    dx = g.conv_dgrad(image(g, 2, 32, 5, 10), image(g, 32, 16, 3, 2), **keys)
    finish(g, dx.set_dim([2, 16, 9, 11]))
    g = graph()
    dw = g.conv_wgrad(image(g, 2, 16, 9, 11), image(g, 2, 32, 5, 10), **keys)
    finish(g, dw.set_dim([32, 16, 3, 2]))
    g = graph()
    a = g.tensor(dim=[3, 8, 16], stride=[128, 16, 1])
    finish(g, g.matmul(a, g.tensor(dim=[3, 16, 24], stride=[384, 1, 16])))
    g = graph()
    finish(g, g.gelu(image(g, 2, 16, 9, 11)))
    g = graph()
    finish(g, g.mul(image(g, 2, 16, 9, 11), image(g, 2, 16, 9, 11)))
    g = graph()
    epsilon = image(g, 1, 1, 1, 1, is_pass_by_value=True, data_type=single)
    phase, scale = frontend.norm_forward_phase.INFERENCE, image(g, 1, 64, 1, 1)
    finish(g, g.layernorm(phase, image(g, 6, 64, 1, 1), scale, image(g, 1, 64, 1, 1), epsilon)[0])
    g = graph()
    x, per_channel = (
        image(g, 2, 16, 9, 11),
        [image(g, 1, 16, 1, 1, data_type=single) for _ in range(4)],
    )
    scalars = [image(g, 1, 1, 1, 1, is_pass_by_value=True, data_type=single) for _ in range(2)]
    y, *statistics = g.batchnorm(x, *per_channel, *scalars)
    finish(g, y, *(each.set_data_type(single) for each in statistics))
    g = graph()
    x, per_channel = (
        image(g, 2, 16, 9, 11),
        [image(g, 1, 16, 1, 1, data_type=single) for _ in range(3)],
    )
    dx, *statistics = g.batchnorm_backward(image(g, 2, 16, 9, 11), x, *per_channel)
    finish(g, dx, *(each.set_data_type(single) for each in statistics))
    g = graph()
    finish(g, g.tanh_backward(image(g, 2, 16, 9, 11), image(g, 2, 16, 9, 11)))

    def heads(made, count, size=64, **more):
        strides = [count * 128 * size, 128 * size, size, 1]
        return made.tensor(dim=[2, count, 128, size], stride=strides, **more)

    def like(output, tensor):
        return output.set_dim(tensor.get_dim()).set_stride(tensor.get_stride())

    for is_causal in (False, True):
        g = graph()
        q, k, v = (heads(g, count) for count in (4, 2, 2))
        o, _ = g.sdpa(q, k, v, generate_stats=False, attn_scale=0.125, use_causal_mask=is_causal)
        finish(g, like(o, q))
    g = graph()
    q, k, v, o, do = (heads(g, count) for count in (4, 2, 2, 4, 4))
    statistics = heads(g, 4, 1, data_type=single)
    gradients = g.sdpa_backward(q, k, v, o, do, statistics, attn_scale=0.125, use_causal_mask=True)
    finish(g, *map(like, gradients, (q, k, v)))


if __name__ == "__main__":
    convolutions()
    other_layers()
    cuda = cudnn("cudnnGetCudartVersion") // 1000
    load("cublaslt", f"libcublasLt.so.{cuda}", "")
    load_compiler(cuda)
    graphs(Path(sys.argv[1]).read_text())
    plans(Path(sys.argv[1]).read_text())
