import pytest
from hypothesis import given, settings

from layermark.core.errors import BadInput
from layermark.workloads.sources import read_source
from tests.workloads.reading import assert_read_or_refused, damaged, expected, stated

SIZES, PLAIN = "-m 96 -n 40 -k 64", "matmul n=1 h=40 w=64 num_output=96"
LINES = {
    f"./rocblas-bench -f gemm -r s {SIZES} --alpha -1 --lda 96 >> out.txt": (PLAIN, "f32"),
    f"rocblas-bench -f gemm_ex --transposeA T {SIZES} --a_type f16_r --b_type h --d_type h": (
        f"{PLAIN} transpose_b=true", "f16"),
    f"rocblas-bench -f gemm_strided_batched -r bf16_r --transposeB T {SIZES} --batch 3": (
        "matmul n=3 h=64 w=40 num_output=96 transpose_a=true", "bf16"),
    f"hipblaslt-bench --api_method c {SIZES} --stride_a 0 --transA N --batch_count 1 -v": (
        PLAIN, "f16"),
    "hipblaslt-bench --sizem=96 --sizen=40 --sizek=64 -r f32_r --compute_type xf32_r": (
        PLAIN, "tf32"),
    f"rocblas-bench -f gemm_ex {SIZES} --a_type i8_r --b_type i8_r --d_type i32_r": (
        "fully_connected n=40 c=64 num_output=96 requantize=false", "int8"),
}  # fmt: skip


@pytest.mark.parametrize("line", LINES)
def test_a_column_major_product_is_the_same_memory_read_by_rows(read, line):
    layer, precision = LINES[line]
    for workload in (read(line), read_source(line)):
        assert list(map(stated, workload.items)) == [expected(layer, "forward", precision, "nchw")]
        assert not workload.skipped


def test_what_a_product_is_timed_without_is_listed(read):
    flags = "--beta 1 --bias_vector --activation_type gelu --d_type f32_r --lda 128"
    workload = read(f"hipblaslt-bench {SIZES} {flags} --batch_count 2 --stride_b 0")
    assert [each.what for each in workload.skipped] == [
        *("addend (beta)", "bias", "activation gelu", "mixing of types", "set of strides"),
        "broadcast of an operand",
    ]


@pytest.mark.parametrize(
    ("flags", "words"),
    [("-f axpy -n 8", "no such layer"), ("-r d", "no precision 'd'"), ("--yaml a", "another file")],
)
def test_what_is_none_of_our_layers_is_named(read, flags, words):
    with pytest.raises(BadInput, match=words):
        read(f"rocblas-bench {flags}")


@settings(max_examples=100)
@given(damaged("\n".join(LINES)))
def test_a_damaged_line_is_read_or_refused(read, text):
    assert_read_or_refused(read, text)
