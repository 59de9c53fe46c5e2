import pytest
from hypothesis import given, settings

from layermark.core.errors import BadInput
from layermark.pipeline.direct import BenchRequest
from layermark.workloads.sources import read_source
from tests.workloads.reading import assert_read_or_refused, damaged, expected, reasons, stated

LOGGED = "MIOpen(HIP): Command [LogCmdConvolution] ./bin/MIOpenDriver"
TYPED = "./bin/MIOpenDriver"
IMAGE, SHAPE = "-n 2 -c 4 -H 9 -W 11", "n=2 c=4 h=9 w=11"
ALL = "forward backward_data backward_weights"
BOTH = "forward backward_data"
LINES = {
    f"{TYPED} conv -t 1": ("convolution n=100 c=3 h=32 w=32 num_output=32 kernel_size=3", ALL),
    f"{LOGGED} convfp16 {IMAGE} -k 6 -y 3 -x 2 -p 1 -q 0 -u 2 -v 1 -l 1 -j 3 -g 2 -F 4 -S 7": (
        f"convolution {SHAPE} num_output=6 kernel_size_h=3 kernel_size_w=2 pad_h=1 stride_h=2"
        " dilation_w=3 groups=2", "backward_weights", "f16"),
    f"convbfp16 {IMAGE} --out_channels 8 --bias 1 --in_layout NHWC --forw 3 2>&1 | tee log": (
        f"convolution {SHAPE} num_output=8 kernel_size=3 bias=true", BOTH, "bf16", "nhwc"),
    f"{TYPED} conv {IMAGE} --in_d 5 -_ 3 -# 2 -y 1 -F 1  # in 3-D": (
        f"convolution {SHAPE} d=5 num_output=32 kernel_size=3 kernel_size_h=1 stride_d=2",
        "forward"),
    f"{TYPED} conv {IMAGE} -y 4 -x 5 -z same -F 1": (
        f"convolution {SHAPE} num_output=32 kernel_size_h=4 kernel_size_w=5 pad_h=1 pad_w=2",
        "forward"),
    f"{TYPED} conv {IMAGE} -k 6 -g 2 -u 2 -Y 1 -m trans -F 1": (
        f"convolution {SHAPE} num_output=6 groups=2 kernel_size=3 stride_h=2 output_pad_h=1"
        " conv_mode=transpose", "forward"),
    f"{LOGGED} conv {IMAGE} -k 3 -g 2 -m trans -F 1": (
        f"convolution {SHAPE} num_output=6 groups=2 kernel_size=3 conv_mode=transpose", "forward"),
    f"{TYPED} pool {IMAGE} -v 2 -u 3 -m avg_in": (
        f"pooling {SHAPE} kernel_size=3 stride_h=2 stride_w=3 pool_mode=avg_include_padding", BOTH),
    f"{LOGGED} pool -M 0 --input 2x4x9x11,396x1x44x4 -y 2 -x 2 -m avg -F 0 -t 1": (
        f"pooling {SHAPE} kernel_size=2 stride=1 pool_mode=avg", "backward_data", "f32", "nhwc"),
    f"{TYPED} pool -W 2x4x5x9x11,NCDHW -Z 2 -s 2 -F 1": (
        f"pooling {SHAPE} d=5 kernel_size=3 kernel_size_d=2 stride=1 stride_d=2", "forward"),
    f"{TYPED} bnorm -c 4": (
        "batchnorm n=32 c=4 h=32 w=32 batchnorm_mode=per_activation save_intermediates=false",
        "forward"),
    f"{LOGGED} bnormbfp16fp32 {IMAGE} -m 1 --forw 1 -b 0 -r 1 --layout NHWC": (
        f"batchnorm {SHAPE}", "forward", "bf16", "nhwc"),
    f"{TYPED} bnorm {IMAGE} -D 3 -m 1 --forw 0 -b 1 -s 1": (
        f"batchnorm {SHAPE} d=3", "backward_data"),
    f"{TYPED} bnorm {IMAGE} -m 1 --forw 2": (f"batchnorm {SHAPE}", "inference"),
    f"{TYPED} activ {IMAGE} -m 7 -A 6 --forw 2": (
        f"activation {SHAPE} activation_mode=clipped_relu", "backward_data"),
    f"{TYPED} activ {IMAGE} -m 0": (f"bypass {SHAPE}", BOTH),
    f"{TYPED} lrn {IMAGE}": (f"lrn {SHAPE} alpha=0.001 lrn_mode=within_channel", BOTH),
    f"{LOGGED} lrn {IMAGE} -A 0.0001 -K 2 -N 3 -m 1 -F 1": (
        f"lrn {SHAPE} k=2 local_size=3", "forward"),
    f"{TYPED} softmax {IMAGE} -a 2 -m 0": (
        f"softmax {SHAPE} softmax_algo=log softmax_mode=instance", BOTH),
    f"{TYPED} gemm -b 3 -m 5 -k 7 -n 9 -u 1": (
        "matmul n=3 h=7 w=5 num_output=9 transpose_a=true", "forward"),
    f"{TYPED} gemm -m 5 -k 7 -n 9 -u 1 -C 1": (
        "matmul n=1 h=9 w=7 num_output=5 transpose_b=true", "forward"),
    f"{TYPED} convint8 {IMAGE}": (
        f"convolution {SHAPE} num_output=32 kernel_size=3 requantize=false", "forward", "int8"),
    f"{TYPED} activ {IMAGE} -m 8 -A 0.2": (
        f"activation {SHAPE} activation_mode=leaky_relu coef=0.2", BOTH),
    f"{TYPED} activ {IMAGE} -m 6 -A 0 -G 3": (
        f"activation {SHAPE} activation_mode=pow coef=3", BOTH),
    "layernormbfp16 -X 2x4x9x11 -o 2 -e 1e-6": (
        "layernorm n=8 c=99 epsilon=1e-6", "forward", "bf16"),
    f"{LOGGED} t5layernormfp32 -n 2 -c 4 -W 11 -F 2 -m 5": (
        "layernorm n=8 c=11 layernorm_mode=rms", "backward_data"),
    f"{LOGGED} groupnormfp16 {IMAGE} -g 4 -m 1 -F 1": (f"instancenorm {SHAPE}", "forward", "f16"),
    f"{TYPED} groupnorm {IMAGE}": (f"instancenorm {SHAPE} d=14", "forward"),
    f"{TYPED} tensorop {IMAGE} -o 3": (f"eltwise {SHAPE} eltwise_mode=prod", "forward"),
    f"{LOGGED} reducefp -A 1 -B 0 -C 1 -D 1,4,9,11 -I 0 -N 0 -O 5 -R 0,2,3": (
        "reduce n=1 c=4 h=9 w=11 axes=hw reduce_mode=mean", "forward"),
    f"{LOGGED} convfp16 {IMAGE} -F 1 -t 1 -M 0": (
        f"convolution {SHAPE} num_output=32 kernel_size=3", "forward", "f16"),
    f"{LOGGED} conv {IMAGE} -F 1 -t 1 -M 0": (
        f"convolution {SHAPE} num_output=32 kernel_size=3", "forward", "tf32"),
    f"{LOGGED} conv {IMAGE} -F 1 -t 1 -M 1": (
        f"convolution {SHAPE} num_output=32 kernel_size=3", "forward"),
    f"{LOGGED} bnorm {IMAGE} -m 1 --forw 1 -s 1": (f"batchnorm {SHAPE}", "forward"),
    f"{LOGGED} bnorm {IMAGE} -m 1 -I 0 --forw 1 -r 1": (
        f"batchnorm {SHAPE} save_intermediates=false", "forward"),
    f"{TYPED} cat -1 2x4x9x11 -2 2x6x9x11 -d 1": (f"concat {SHAPE} sizes=4+6", "forward"),
}  # fmt: skip


@pytest.mark.parametrize("line", LINES, ids=lambda line: line[-45:])
def test_a_line_states_its_layer_pass_precision_and_layout(read, line):
    layer, modes, precision, layout = (*LINES[line], *("f32", "nchw")[len(LINES[line]) - 2 :])
    for workload in (read(line), read_source(line)):
        assert list(map(stated, workload.items)) == [expected(layer, modes, precision, layout)]


CALL = f"conv {IMAGE} -F 1"
LOG = "\n".join(
    [
        "Epoch 1: MIOpenDriver is not needed for this",
        f"{LOGGED.replace('LogCmd', 'LogCmdFind')} {CALL}",
        f"{LOGGED} {CALL}\r",
        f" 5%|#  \r{LOGGED} {CALL}",
        f"{LOGGED} conv {IMAGE} -y 13 -F 1",
        f"# {TYPED} conv -n 7",
        f"{LOGGED} convfp8 {IMAGE} -F 1",
        f"{LOGGED} rnn -n 1",
        f"{TYPED} conv {IMAGE} --pad_hh 1",
        f"{TYPED} conv {IMAGE} \\",
        "   -F 2",
        f"{TYPED} conv -n 2 -c",
        f"{LOGGED} conv -n 2 -c 4{LOGGED} {CALL}",
    ]
)


def test_a_log_is_counted_and_each_line_that_cannot_be_used_is_named(read):
    workload = read(b"\x81\xfe\x1b[0m" + LOG.encode())
    assert [(item.modes, item.count) for item in workload.items] == [
        (("forward",), 3),
        (("backward_data",), 1),
    ]
    words = {2: "search", 5: "spans 13", 7: "fp8", 8: "no such", 9: "'--pad_h'?", 12: "one value"}
    words[13] = "cut short"
    assert reasons(workload).keys() == words.keys()
    assert all(words[line] in reason for line, reason in reasons(workload).items())


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"{LOGGED} layernormfp32 {IMAGE} -F 1 -m 0", "does not tell which axes"),
        (f"{LOGGED} catfp32 -dims 2,4 -F 1", "does not tell which tensors"),
        (f"{TYPED} groupnorm {IMAGE} -g 2", "a group for each channel"),
        (f"{TYPED} convint8 -F 2", "forward pass"),
        (f"{TYPED} activ -m 6", "neither shifts"),
        (f"{TYPED} reduce -O 7", "no reduce_mode"),
        (f"{TYPED} tensorop -o 4", "no eltwise_mode"),
        ("cat -n notes.txt", "has no layers: expected"),
    ],
)
def test_what_is_none_of_our_layers_is_named(read, line, words):
    with pytest.raises(BadInput, match=words):
        read(line)


def test_a_logged_layer_is_kept_without_what_it_fuses_and_flags_from_a_newer_miopen(read):
    workload = read(f"{LOGGED} bnorm {IMAGE} -f 3 -x 0 -y 0 -z 0 -m 1 --forw 2 --new 1")
    assert [item.layer.kind for item in workload.items] == ["batchnorm"]
    assert [each.what for each in workload.skipped] == ["fused activation", "unknown flag --new"]


def test_a_batchnorm_whose_flags_may_be_swapped_gets_a_warning(read, caplog):
    read(f"{LOGGED} bnorm {IMAGE} --forw 1 -s 1 -r 1")
    assert not caplog.messages
    read(f"{LOGGED} bnorm {IMAGE} --forw 1 -s 1")
    assert "only one of -s and -r" in caplog.text


def test_every_command_of_a_typed_line_is_read(read):
    text = f"{TYPED} conv -n 1; {TYPED} conv \N{EN DASH}n 2 && {TYPED} conv -n 3\nls # {TYPED} conv"
    assert [item.layer.n for item in read(text).items] == [1, 2, 3]


def test_a_log_of_only_impossible_lines_is_refused_with_them(read):
    with pytest.raises(BadInput, match=r"1 conv \(line 2\): the kernel spans 13"):
        read(f"\n{TYPED} conv {IMAGE} -y 13")


def test_asked_for_another_pass_a_layer_is_not_counted_once_for_each_that_was_logged(read):
    lines = [f"{LOGGED} conv {IMAGE} -F {mask}" for mask in (1, 1, 1, 2, 2, 4, 4)]
    flags = {"backend": ["numpy"], "mode": ["inference"], "precision": ["f16"]}
    ((run, items),) = BenchRequest([read("\n".join(lines)).origin], flags).matrix().items()
    assert (run.case.mode, run.case.precision) == ("inference", "f16")
    assert sum(item.count for item in items) == 3


def test_lines_from_bug_reports(test_data):
    workload = read_source(str(test_data / "miopen-lines.txt"))
    assert len(workload.items) == 20
    assert reasons(workload) == {12: "the padding leaves no output along h"}
    assert workload.items[13].layer.output_shape == (1, 512, 59, 45, 80)


@settings(max_examples=150)
@given(damaged("\n".join(LINES)))
def test_a_damaged_log_is_read_or_refused(read, text):
    assert_read_or_refused(read, text)
