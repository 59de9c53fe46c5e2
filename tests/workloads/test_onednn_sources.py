import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings

from layermark.core.errors import BadInput
from layermark.layers import parse_layer
from layermark.workloads.sources import read_source
from tests.study import CHECKOUT
from tests.workloads.reading import assert_read_or_refused, damaged, expected, reasons, stated

PROBLEMS = {
    "ic3ih224oc64oh112kh7sh2ph3": (
        "convolution n=2 c=3 h=224 w=224 num_output=64 kernel_size=7 stride=2 pad=3 bias=true",),
    "mb1ic8ih56oc8oh56kh3": (
        "convolution n=1 c=8 h=56 w=56 num_output=8 kernel_size=3 pad=1 bias=true",),
    "mb1ic8ih56oc8oh28kh1sh2": (
        "convolution n=1 c=8 h=56 w=56 num_output=8 kernel_size=1 stride=2 bias=true",),
    "g2mb1_ic4oc6_ih9kh3dh1_iw7ow4kw3sw2pw0": (
        "convolution n=1 c=4 h=9 w=7 num_output=6 groups=2 kernel_size=3 dilation_h=2 stride_w=2"
        " pad_w_end=2 bias=true",),
    "mb1ic4iw30oc4kw5": (
        "convolution n=1 c=4 h=1 w=30 num_output=4 kernel_size_h=1 kernel_size_w=5 bias=true",),
    "mb1ic4id6oc4kd3pd1": (
        "convolution n=1 c=4 d=6 h=6 w=6 num_output=4 kernel_size=3 pad=1 bias=true",),
    "--deconv --dir=BWD_WB --mb=5 ic4ih5oc2oh10kh3sh2ph1": (
        "convolution n=5 c=4 h=5 w=5 num_output=2 kernel_size=3 stride=2 pad=1 output_pad=1"
        " conv_mode=transpose bias=true", "backward_weights"),
    "./benchdnn --conv --dir=FWD_I --dt=bf16 --stag=axb --attr-post-ops=relu ic4ih5oc2kh1": (
        "convolution n=2 c=4 h=5 w=5 num_output=2 kernel_size=1 fuse=relu",
        "inference", "bf16", "nhwc"),
    "mb8ic2048oc1000": ("fully_connected n=8 c=2048 num_output=1000 bias=true",),
    "--alg=avg_np mb4ic96_ih112oh56_kh3sh2ph0": (
        "pooling n=4 c=96 h=112 w=112 kernel_size=3 stride=2 pad_mode=ceil pool_mode=avg",),
    "--lrn --tag=aBx16b mb4ic16ih5": (f"lrn n=4 c=16 h=5 w=5 alpha={2**-13}", "", None, "nc1hwc0"),
    "--lrn --tag=aBx8b mb4ic16ih5alpha1": ("lrn n=4 c=16 h=5 w=5 alpha=1", "", None, "any"),
    "--dir=FWD_D --flags=GCH ic16ih5eps1e-5": ("batchnorm n=2 c=16 h=5 w=5", "inference"),
    "--eltwise --alg=clip --beta=6 2x3x4": (
        "activation n=2 c=3 h=1 w=4 activation_mode=clipped_relu",),
    "--softmax --axis=2 --alg=LOGSOFTMAX 2x3x4": ("softmax n=6 c=4 softmax_algo=log",),
    "./benchdnn --softmax --mb=4 2x8 > out.txt": ("softmax n=4 c=8",),
    "--wtag=acb 12x128x64:12x64x32": (
        "matmul n=12 h=128 w=64 num_output=32 transpose_b=true", "forward", None, "nchw"),
    "4x8x64:1x64x32": ("matmul n=1 h=32 w=64 num_output=32", "forward", None, "nchw"),
    "--eltwise --alpha=0.2 2x3": ("activation n=2 c=3 activation_mode=leaky_relu coef=0.2",),
    "--eltwise --alg=swish --alpha=1 2x3": ("activation n=2 c=3 activation_mode=silu",),
    "--softmax --stag=axb --axis=2 2x3x4x5": (
        "softmax n=2 c=3 h=4 w=5 softmax_mode=height", "", None, "nhwc"),
    "--lnorm --flags=CM --tag=abx:any 4x2x64": (
        "layernorm n=8 c=64 layernorm_mode=rms", "", None, "nchw"),
    "g8mb3ic8ih5eps1e-5": ("instancenorm n=3 c=8 h=5 w=5",),
    "--binary --alg=MUL --sdt=bf16:bf16 --ddt=bf16 2x3x1:2x3": (
        "eltwise n=2 c=3 eltwise_mode=prod", "forward", "bf16"),
    "--sum --sdt=f32:f32:f32 2x3": ("eltwise n=2 c=3 num_inputs=3", "forward", "f32"),
    "--reduction --alg=norm_lp_power_p_sum --p=2 2x3x4:2x1x1": (
        "reduce n=2 c=3 h=1 w=4 axes=cw reduce_mode=square_sum", "forward"),
    "--concat --axis=0 2x3:4x3:1x3:2x3": ("concat n=2 c=3 axis=n sizes=2+4+1+2", "forward"),
    "--alg=linear ic3ih4oh9": ("resize n=2 c=3 h=4 w=4 output_size=9 resize_mode=bilinear",),
    "--reorder --stag=axb --dtag=nChw16c 2x3x4x5": (
        "bypass n=2 c=3 h=4 w=5 from_layout=nhwc", "forward", None, "nc1hwc0"),
    "--dt=u8:s8:u8 --attr-scales=src:common:2+wei:per_oc --attr-zero-points=src:common:1"
    " ic4ih5oc2kh1": (
        "convolution n=2 c=4 h=5 w=5 num_output=2 kernel_size=1 scale_mode=per_channel"
        " zero_points=data bias=true", "", "int8"),
    "--dt=u8:s8:s32 --bia-dt=s32 4x8x64:1x64x32": (
        "fully_connected n=32 c=64 num_output=32 bias=true requantize=false",
        "forward", "int8", "nchw"),
    "--conv --dir=FWD_D mb1ic8ih8oc8kh3": (
        "convolution n=1 c=8 h=8 w=8 num_output=8 kernel_size=3", "forward"),
    "1x3x35x64:3x1x64x35": ("matmul n=3 c=3 h=35 w=64 num_output=35", "forward", None, "nchw"),
    "--stag=acbd --wtag=adbc 2x12x128x64:2x12x64x128": (
        "matmul n=2 c=12 h=128 w=64 num_output=128 transpose_b=true", "forward", None, "nchw"),
    "--stag=xba 4x8:8x2": (
        "matmul n=1 h=8 w=4 num_output=2 transpose_a=true", "forward", None, "nchw"),
    "--mask=causal_top_left 1x8x32x64:1x2x64x32:1x2x32x64": (
        "attention n=1 c=8 h=32 w=64 kv_heads=2 causal=true", "", None, "nchw"),
    "--sdpa --mask=causal_bottom_right 1x8x2x64:1x8x64x32:1x8x32x16": (
        "attention n=1 c=8 h=2 w=64 kv_length=32 v_head_size=16 causal=bottom_right",
        "", None, "nchw"),
    "--dt=f16 2x8:8x4\t12\t0,25": ("matmul n=1 h=2 w=8 num_output=4", "forward", "f16", "nchw"),
    "--binary --alg=sub 2x3:2x3": ("eltwise n=2 c=3 eltwise_mode=sub", "forward"),
    "--eltwise --alg=hardswish --alpha=0.166667 --beta=0.5 2x3": (
        "activation n=2 c=3 activation_mode=hardswish",),
    "--eltwise 128": ("activation n=128 c=1",),
    'benchdnn --matmul --dt=s8:s8:s32 96x13:13x48-n"net:0*1"': (
        "fully_connected n=96 c=13 num_output=48 requantize=false", "forward", "int8", "nchw"),
    # As MKL-DNN 0.x and oneDNN 1.x spell them.
    "--matmul --cfg=bf16bf16bf16 mb2m10n20k30": (
        "matmul n=2 h=10 w=30 num_output=20", "forward", "bf16", "nchw"),
    "benchdnn --conv --cfg=f16 --attr-post-ops=\"'sum;relu'\" --dir=FWD_D ic4ih5oc2kh1; ls": (
        "convolution n=2 c=4 h=5 w=5 num_output=2 kernel_size=1 fuse=relu", "forward", "f16"),
    "--cfg=u8s8u8s32_wino --attr=oscale=per_oc:2.25;post_ops='brelu:6' ic4ih5oc2kh1": (
        "convolution n=2 c=4 h=5 w=5 num_output=2 kernel_size=1 fuse=relu6 bias=true"
        " scale_mode=per_channel", "", "int8"),
    "--merge=RELU --cfg=f32_wino --dir=FWD_I ic4ih5oc2kh1": (
        "convolution n=2 c=4 h=5 w=5 num_output=2 kernel_size=1 fuse=relu", "inference", "f32"),
    "--reorder --ifmt=nchw --ofmt=nhwc 2x3x4x5": (
        "bypass n=2 c=3 h=4 w=5 from_layout=nchw", "forward", None, "nhwc"),
}  # fmt: skip


@pytest.mark.parametrize("text", PROBLEMS)
def test_a_descriptor_means_what_it_means_to_benchdnn(read, text):
    for workload in (read(text), read_source(text)):
        assert list(map(stated, workload.items)) == [expected(*PROBLEMS[text])]


def test_a_batch_file_has_names_counts_lists_and_other_files(tmp_path):
    (tmp_path / "shapes").write_text('# a net\nic4ih5oc2kh1n"net:conv*3"  # thrice\nic4ih5oc2kh7\n')
    (tmp_path / "set").write_text("--dt=f32,\\\nbf16 --batch=shapes\n--reset mb3ic4ih5\n")
    workload = read_source(str(tmp_path / "set"))
    assert [(item.name, item.count, item.precision) for item in workload.items] == [
        ("net:conv", 3, "f32"),
        ("net:conv", 3, "bf16"),
    ]
    skipped = {(Path(s.place.source).name, s.place.line): s.reason for s in workload.skipped}
    assert "spans 7" in skipped.pop(("shapes", 3))
    assert "--bnorm" in skipped.pop(("set", 3))
    assert not skipped


@pytest.mark.parametrize(
    ("option", "what"),
    [
        ("--dt=bf16:bf16:f32", "mixing"),
        ("--attr-fpmath=bf16", "fpmath"),
        ("--strides=1x8::", "strides"),
        ("--dtag=ba", "order of axes ba"),
        ("--wtag=BA16a64b", "order of axes"),
        ("--attr-oscale=common:2", "scales"),
    ],
)
def test_what_a_layer_is_timed_without_is_listed(read, option, what):
    workload = read(f"--dt=f16:f4_e2m1:f16 8x16:16x4 --reset {option} 8x16:16x4")
    quantised, extra = workload.skipped
    assert ("'f4_e2m1'" in quantised.reason, what in extra.what) == (True, True)
    assert [item.at_batch(5).input_shape for item in workload.items] == [(1, 1, 8, 16)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("--binary 4x4:4x3", "cannot be broadcast"),
        ("--binary --alg=ge 4x4:4x4", "no eltwise_mode 'ge'"),
        ("--gnorm g2ic8ih5", "a group for each channel"),
        ("--lnorm --flags=G 4x4", "given its statistics"),
        ("--eltwise --alg=swish --alpha=2 4x4", "'swish' with alpha 2"),
        ("--reduction --alg=norm_lp_sum --p=2 4x4:4x1", "no reduce_mode"),
        ("--reorder --ddt=bf16 4x4", "converts a type"),
        ("--pool --dt=u8 ic4ih4kh2", "int8 only in"),
    ],
)
def test_what_is_none_of_our_layers_is_named(read, text, words):
    with pytest.raises(BadInput, match=words):
        read(text)


@pytest.mark.parametrize(
    ("text", "precisions"),
    [
        ("--conv --dt=f32, \\\nbf16\nmb1ic8ih8oc8kh3", ["f32", "bf16"]),
        (
            "--conv --dt=f32, \\\n  # half\n  f16,\\\n bf16 \\\n mb1ic8ih8oc8kh3",
            ["f32", "f16", "bf16"],
        ),
        ("benchdnn --conv \\\n  --dt=f16\\\n  --mb=1 \\\n  ic8ih8oc8kh3 \\", ["f16"]),
    ],
)
def test_a_backslash_continues_a_list_or_a_command(read, text, precisions):
    workload = read(text)
    assert ([item.precision for item in workload.items], workload.skipped) == (precisions, [])


def test_a_folders_name_tells_the_driver(tmp_path):
    shapes = {"sdpa": "1x2x8x8:1x2x8x8:1x2x8x8", "eltwise": "16\n", "prelu": "8x8:8x8"}
    for driver, text in shapes.items():
        (tmp_path / driver).mkdir()
        (tmp_path / driver / "shapes").write_text(text)
    for driver, kind in (("sdpa", "attention"), ("eltwise", "activation")):
        assert read_source(str(tmp_path / driver / "shapes")).items[0].layer.kind == kind
    with pytest.raises(BadInput, match=r"1 prelu .* no such layer"):
        read_source(str(tmp_path / "prelu/shapes"))


def test_each_row_of_a_markdown_table_has_its_own_options(read):
    workload = read(
        "Times in ms:\n\n| type | problem | tile | time |\n| :-- | --- | --- | --: |\n"
        '| `--dt=f16 --dir=FWD_I` | `mb1ic3ih8oc4kh3_n"a\\*2"` | 4x4 | 1.5 |\n'
        "| | 8x64:64x16 | 16x16 | 12 |\n"
    )
    assert [(it.layer.kind, it.count, it.precision) for it in workload.items] == [
        ("convolution", 2, "f16"),
        ("matmul", 1, None),
    ]
    assert not workload.skipped


def test_benchdnns_output_repeats_its_command_and_is_not_counted_again(read):
    first, second = "--conv mb1ic3ih8oc4kh3", "--ip mb1ic3oc4"
    lines = [f"$ ./benchdnn --mode=P {first}", f"0:PASSED __REPRO: {first}"]
    problems = first, second, "--ip --dt=f16 mb1ic3oc4"
    lines += [f"perf,cpu,jit:avx2,,{problem},0.1,2.5e-3" for problem in problems]
    workload = read("\n".join([*lines, "tests:1 passed:1", "total perf: min(ms):0.1"]))
    assert [(item.layer.kind, item.count) for item in workload.items] == [
        ("convolution", 1),
        ("fully_connected", 1),
        ("fully_connected", 1),
    ]
    assert workload.is_complete


def test_a_batch_file_that_includes_itself_is_refused(read):
    with pytest.raises(BadInput, match="line 1: --batch is past the limit"):
        read("--batch=source")


LOG = """\
onednn_verbose,v1,info,oneDNN v3.13.0
onednn_verbose,v1,primitive,info,template:timestamp,operation,engine,primitive,prop_kind,\
memory_descriptors,attributes,auxiliary,problem_desc,exec_time
onednn_verbose,v1,1.5,primitive,create:cache_miss,cpu,eltwise,forward_training,,,,2x3,0.1
onednn_verbose,v1,1.6,primitive,exec,cpu,eltwise,backward_data,data:f16::blocked:acdb::f0,,\
alg:eltwise_logistic_use_dst_for_bwd alpha:0 beta:0,2x3x4x5,0.25
onednn_verbose,v1,1.7,primitive,exec,cpu,eltwise,backward_data,data:f16::blocked:acdb::f0,,\
alg:eltwise_logistic_use_dst_for_bwd alpha:0 beta:0,2x3x4x5,0.5
onednn_verbose,v1,1.8,primitive,exec,cpu,inner_product,forward_inference,src:f32:a:blocked:ab::f0 \
bia:f32::blocked:a::f0,attr-post-ops:eltwise_gelu_erf,,mb2ic3oc4,0.5
onednn_verbose,v1,1.9,primitive,exec,cpu,reorder,undef,src:f32::blocked:ba::f0,,,2x8,0
onednn_verbose,v1,2.0,primitive,exec,cpu,matmul,undef,src:u4::blocked:ab::f0,,,2x3:3x4,0
onednn_verbose,v1,2.1,graph,exec,cpu,100002,sdp,0.1
onednn_verbose,v1,2.2,primitive,exec,cpu,convolution,forward_tr
"""


def test_a_log_is_read_by_its_own_header(read):
    workload, sigmoid = read(LOG), "activation n=2 c=3 h=4 w=5 activation_mode=sigmoid"
    assert [(*stated(item), item.count) for item in workload.items] == [
        (*expected(sigmoid, "backward_data", "f16", "nhwc"), 2),
        (*expected("fully_connected n=2 c=3 num_output=4 bias=true", "inference", "f32", "any"), 1),
    ]
    words = {6: "timed without", 7: "converts", 8: "'u4'", 9: "graph", 10: "cut short"}
    assert reasons(workload).keys() == words.keys()
    assert all(words[line] in reason for line, reason in reasons(workload).items())


CONV = "mb2_ic4oc6_ih8oh8kh3sh1dh0ph1_iw8ow8kw3sw1dw0pw1"
LAYER = "convolution n=2 c=4 h=8 w=8 num_output=6 kernel_size=3 pad=1"
OLD, PLAIN = "mkldnn_verbose,exec", "f32::blocked:abcd:f0"
OLD_LINES = {
    f"{OLD},convolution,jit:avx2,forward_training,fsrc:nChw16c fwei:OIhw16i16o fbia:x fdst:nChw16c,"
    f"alg:convolution_direct,{CONV}": (f"{LAYER} bias=true", "forward", "f32", "nc1hwc0"),
    f"{OLD},convolution,jit_int8:avx512_core,forward_inference,fsrc:nhwc fwei:OIhw4i16o4i "
    f"fbia:undef fdst:nhwc,alg:convolution_direct,{CONV}": (LAYER, "inference", "int8", "nhwc"),
    f"{OLD},eltwise,jit:avx2,backward_data,fdata:nchw fdiff:nchw,alg:eltwise_bounded_relu,"
    "mb2ic3ih4iw5": (
        "activation n=2 c=3 h=4 w=5 activation_mode=relu6", "backward_data", "f32", "nchw"),
    f"{OLD},batch_normalization,ref:any,forward_training,fdata:nchw fdiff:undef,flags:2,"
    "mb2ic3ih4iw5": ("batchnorm n=2 c=3 h=4 w=5 epsilon=0.0625", "forward", "f32", "nchw"),
    f"{OLD},softmax,ref:any,forward_inference,fdata:nc fdiff:undef,,mb2ic10": (
        "softmax n=2 c=10", "inference", "f32", "nchw"),
    f"{OLD},sum,simple:any,undef,in:f32_nchw out:f32_nchw,num:3,2x3x4x5": (
        "eltwise n=2 c=3 h=4 w=5 num_inputs=3", "forward", "f32", "nchw"),
    f"{OLD},reorder,jit:uni,undef,in:f32_nchw out:f32_nhwc,num:1,2x3x4x5": (
        "bypass n=2 c=3 h=4 w=5 from_layout=nchw", "forward", "f32", "nhwc"),
    f"{OLD},cpu,eltwise,jit:avx2,forward_inference,data_{PLAIN} diff_undef::undef::f0,"
    "alg:eltwise_relu:0.1:0,16": (
        "activation n=16 c=1 activation_mode=leaky_relu coef=0.1", "inference", "f32", "nchw"),
    f"dnnl_verbose,exec,cpu,convolution,jit:avx2,forward_inference,src_{PLAIN} wei_{PLAIN} "
    f"bia_undef::undef::f0 dst_{PLAIN},scratchpad_mode:user;post_ops:'sum;eltwise_relu;';,"
    f"alg:convolution_direct,{CONV}": (f"{LAYER} fuse=relu", "inference", "f32", "nchw"),
    "dnnl_verbose,exec,cpu,matmul,gemm:jit,undef,src_bf16::blocked:abc:f0 wei_bf16::blocked:acb:f0 "
    "dst_bf16::blocked:abc:f0,,,b2m3n4k5": (
        "matmul n=2 h=3 w=5 num_output=4 transpose_b=true", "forward", "bf16", "nchw"),
    f"dnnl_verbose,exec,cpu,logsoftmax,ref:any,forward_training,data_{PLAIN},,axis:1,2x3x4x5": (
        "softmax n=2 c=3 h=4 w=5 softmax_algo=log", "forward", "f32", "nchw"),
    f"dnnl_verbose,exec,cpu,binary,ref:any,undef,src_{PLAIN} src_{PLAIN} dst_{PLAIN},,"
    "alg:binary_mul,2x3:2x3 2x3": ("eltwise n=2 c=3 eltwise_mode=prod", "forward", "f32", "nchw"),
    "onednn_verbose,v1,primitive,exec,cpu,matmul,brg:avx2,undef,src:f32::blocked:acbd::f0 "
    "wei:f32::blocked:adbc::f0 dst:f32::blocked:abcd::f0,,,2x3x8x4:2x3x4x8": (
        "matmul n=2 c=3 h=8 w=4 num_output=8 transpose_b=true", "forward", "f32", "nchw"),
}  # fmt: skip


@pytest.mark.parametrize("line", OLD_LINES, ids=lambda line: line[:50])
def test_a_line_without_a_header_is_read_in_each_versions_format(read, line):
    (item,) = read("".join(f"{line},{time}\n" for time in ("0.25", "3,125", "12"))).items
    assert (stated(item), item.count) == (expected(*OLD_LINES[line]), 3)


def test_other_orders_and_strides_in_a_log_are_listed(read):
    line = list(OLD_LINES)[-1].replace("abcd::", "abcd:512x128x16x1:")
    listed = [each.what for each in read(f"{line},0.1").skipped]
    assert listed == ["order of axes acbd", "order of axes adbc", "set of strides"]


def logged(script):
    variables = {"ONEDNN_VERBOSE": "1", "PYTHONPATH": f"{CHECKOUT}:{CHECKOUT}/workflow"}
    command = [sys.executable, "-c", script]
    return subprocess.run(
        command, env=os.environ | variables, capture_output=True, check=True
    ).stdout


def test_the_real_librarys_log_gives_back_the_layers_that_made_it(read, onednn):
    image = "n=2 c=4 h=9 w=7"
    layers = [
        f"convolution {image} num_output=6 kernel_size=3 stride_h=2 dilation_w=2 pad=1 groups=2",
        f"convolution {image} d=3 num_output=6 kernel_size=2 stride=2 conv_mode=transpose",
        f"pooling {image} kernel_size=2 pad_mode=ceil pool_mode=avg",
        f"activation {image} activation_mode=clipped_relu coef=3",
        f"fully_connected {image} num_output=5",
        f"softmax {image} softmax_algo=log",
    ]
    script = f"""if True:
        from layermark.backends import backend_type
        from tests.in_process import measure
        for layer in {layers}:
            for mode in ("forward", "backward_data"):
                measure(backend_type("onednn")(), layer, mode, layout="nhwc")"""
    items = read(logged(script)).items
    assert {stated(item) for item in items if item.layer.kind != "bypass"} == {
        expected(layer, mode, "f32", "nhwc")
        for layer in layers
        for mode in ("forward", "backward_data")
    }


def test_pytorchs_log(read, onednn):
    pytest.importorskip("torch")
    script = """if True:
        import torch
        for _ in range(3):
            x = torch.ones(4, 16, 20, 30, requires_grad=True)
            torch.nn.Conv2d(16, 8, (3, 5), 2, 1)(x).sum().backward()"""
    layer = "convolution n=4 c=16 h=20 w=30 num_output=8 kernel_size_h=3 kernel_size_w=5"
    layer = parse_layer(f"{layer} stride=2 pad=1 bias=true")
    items = read(logged(script)).items
    assert [(it.layer, *it.modes, it.count) for it in items if it.layer.kind != "bypass"] == [
        (layer, "forward", 3),
        (layer, "backward_data", 3),
        (layer, "backward_weights", 3),
    ]


@settings(max_examples=200)
@given(damaged(LOG) | damaged(",0.1\n".join(OLD_LINES)) | damaged("\n--reset ".join(PROBLEMS)))
def test_a_damaged_file_is_read_or_refused(read, text):
    assert_read_or_refused(read, text)


def test_a_binary_keeps_its_broadcast(read):
    (item,) = read("benchdnn --binary --alg=div 2x8x4x4:1x8x1x1").items
    assert item.layer == parse_layer("eltwise n=2 c=8 h=4 w=4 eltwise_mode=div broadcast=nhw")
