import pytest

from layermark.workloads.sources import read_source

MIXED = """\
export OMP_NUM_THREADS=4
./bin/MIOpenDriver conv -n 1 -F 1; ./benchdnn --matmul 2x3:3x4 && rocblas-bench -f gemm -n 3
12:30:45 epoch 1 of a 3x3 network, with
--batch-size 32
--pool --dt=f16
mb4ic8ih8kh2
# benchdnn --ip mb9ic2oc2
ls  # rocblas-bench -f gemm -n 9
softmax n=5 c=10 name=ours
mkldnn_verbose,exec,softmax,ref:any,forward_inference,fdata:nc fdiff:undef,,mb6ic10,0.1
| `activ -n 7 -F 1` | 0.5 ms |
benchdnn --conv --batch=on/another/machine
"""


def test_a_file_that_mixes_tools_gives_all_their_layers_in_order(read):
    workload = read(MIXED)
    assert [(item.name, item.layer.input_shape) for item in workload.items] == [
        ("convolution_0", (1, 3, 32, 32)),
        ("matmul_1", (1, 1, 2, 3)),
        ("matmul_2", (1, 1, 3, 128)),
        ("pooling_3", (4, 8, 8, 8)),
        ("ours", (5, 10, 1, 1)),
        ("softmax_5", (6, 10, 1, 1)),
        ("activation_6", (7, 3, 32, 32)),
    ]
    assert [(each.what, each.place.line) for each in workload.skipped] == [("--batch", 12)]


# The output's shape, the pass, the precision and the layout of each layer.
FIELD = {
    "cudnn-api.log": [
        ((4, 48, 1, 50), "forward", "f16", "nchw"),
        ((8, 16, 14, 14), "backward_data", "f16", "nhwc"),
    ],
    "pytorch-cudnn-error.txt": [((6, 14, 40, 17), "", "tf32", "nchw")],
    "mkldnn-0.log": [((2, 32, 12, 12), mode, "f32", "any") for mode in ("forward", "inference")],
    "dnnl-1.log": [((1, 32, 32, 32), "inference", "f32", "nchw")],
    "benchdnn-old-flags.txt": [((2, 32, 20, 20), "", "f16", None)],
    "benchdnn-dashed-name.txt": [((96, 48, 1, 1), "forward", "int8", "nchw")],
    "benchdnn-markdown-table.txt": [
        ((4, 21, 14, 14), "backward_data", "tf32", "nhwc"),
        ((1, 16, 32, 32), "inference", "f16", "nhwc"),
    ],
    "benchdnn-bnorm-perf.txt": [((1, 96, 7, 7), "inference", None, "nc1hwc0")],
    "rocblas-bench.txt": [((1, 1, 40, 96), "forward", "f16", "nchw")],
    "miopen-bnorm.txt": [
        ((4, 6, 8, 10, 10), "backward_data", "f32", "nhwc"),
        ((2, 16, 9, 9), "forward", "bf16", "nhwc"),
        ((2, 24, 5, 5), "inference", "f16", "nchw"),
    ],
    "miopen-python-list.txt": [((1, 48, 40, 40), "forward", "f16", "nchw")],
    "miopen-windows.txt": [((1, 3, 3, 16, 28), "forward", "f16", "nchw")],
}


def described(workload):
    return [(i.layer.output_shape, "".join(i.modes), i.precision, i.layout) for i in workload.items]


@pytest.mark.parametrize("name", FIELD)
def test_files_in_the_shapes_of_bug_reports(test_data, name):
    assert described(read_source(str(test_data / "field" / name))) == FIELD[name]


def test_those_files_joined_into_one(read, test_data):
    text = "\n".join((test_data / "field" / name).read_text() for name in FIELD)
    assert described(read(text)) == [layer for layers in FIELD.values() for layer in layers]
