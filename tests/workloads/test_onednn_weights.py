"""Weight-only formats in benchdnn's commands and oneDNN's logs, both ways."""

import pytest

from layermark.layers import parse_layer
from tests.workloads.test_export import export

LINEAR = "fully_connected n=4 c=256 num_output=512"
PRODUCT = "4x256:256x512"


def verbose(weights, scales):
    return (
        "onednn_verbose,v1,primitive,exec,cpu,matmul,brg_matmul:avx512_core_bf16,undef,"
        f"src:bf16:a:blocked:ab::f0 wei:{weights}::blocked:ab::f0 dst:bf16:a:blocked:ab::f0,"
        f"attr-fpmath:bf16:true attr-scales:wei:{scales},,{PRODUCT},0.04"
    )


def command(weights, scales, problem=PRODUCT):
    options = f"--dt=bf16:{weights}:bf16 --attr-fpmath=bf16:true --attr-scales=wei:{scales}"
    return f"./benchdnn --mode=P --matmul {options} {problem}"


@pytest.mark.parametrize(
    ("text", "layer"),
    [
        (command("u4", "per_ocic:bf16:32x1"), f"{LINEAR} weights=int4 group_size=32"),
        (command("s4", "per_oc:bf16"), f"{LINEAR} weights=int4 group_size=256"),
        (command("s8", "common:0.5"), f"{LINEAR} weights=int8"),
        (command("s8", "per_ocic"), f"{LINEAR} weights=int8 group_size=1"),
        (command("f8_e4m3", "per_oc", "2x2x256:1x256x512"), f"{LINEAR} weights=fp8_e4m3"),
        (
            command("s4", "per_tensor:bf16:64x1", "3x4x256:3x256x512"),
            "matmul n=3 h=4 w=256 num_output=512 weights=int4 group_size=64",
        ),
        (verbose("s4", "2:f32"), f"{LINEAR} weights=int4 group_size=256"),
        (verbose("u8", "3:bf16:128x1"), f"{LINEAR} weights=int8 group_size=128"),
    ],
)
def test_they_are_read_whole(read, text, layer):
    workload = read(text)
    assert [(each.layer, each.precision) for each in workload.items] == [
        (parse_layer(layer), "bf16")
    ]
    assert workload.skipped == []


@pytest.mark.parametrize(
    ("scales", "what"),
    [
        ("per_ocic:f32:128x128", "scales"),
        ("per_oc+src:common:2", "scales"),
        ("per_oc --attr-zero-points=wei:per_oc:u4", "zero points"),
    ],
)
def test_what_the_format_lacks_is_listed(read, scales, what):
    (skipped,) = read(command("u4", scales)).skipped
    assert what in skipped.what


def test_benchdnn_gets_a_matmul_that_decompresses():
    assert export(f"{LINEAR} weights=int4", "benchdnn", precision="bf16").lines == [
        "benchdnn --matmul --mode=P --dt=bf16:s4:bf16 --attr-scales=wei:per_ocic:bf16:128x1"
        f" --attr-fpmath=bf16:true {PRODUCT}_nx"
    ]


@pytest.mark.parametrize("to", ["dnnmark", "miopen"])
def test_the_other_tools_leave_them_out_and_say_so(to):
    result = export("matmul n=1 h=4 w=64 num_output=8 weights=int4", to)
    assert (result.written, "left out" in " ".join(result.losses)) == (0, True)
