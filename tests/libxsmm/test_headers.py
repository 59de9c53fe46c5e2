"""Our tables against LIBXSMM's headers, and our machine code against an assembler."""

import shutil
import subprocess
from dataclasses import replace

import pytest

from layermark.backends.libxsmm._api import XSMM, PoolingDescriptor
from layermark.backends.libxsmm._team import LOOP
from tests.headers import compile_errors

# Our names for the pointers to the library's opaque structures.
HANDLES = {
    "conv_t": "libxsmm_dnn_layer *",
    "pooling_t": "libxsmm_dnn_pooling *",
    "fullyconnected_t": "libxsmm_dnn_fullyconnected *",
    "tensor_t": "libxsmm_dnn_tensor *",
}


@pytest.fixture(autouse=True)
def needs_compiler(xsmm_home):
    if not shutil.which("g++"):
        pytest.skip("needs g++")


@pytest.fixture
def errors(xsmm_home, tmp_path):
    # The header ends with C++ templates that have the names of its C functions.
    text = (xsmm_home / "include/libxsmm.h").read_text()
    (tmp_path / "c_part.h").write_text(text.partition("#if defined(__cplusplus)")[0] + "#endif\n")
    options = [f"-D{ours}={theirs}" for ours, theirs in HANDLES.items()]
    options.append("-DLIBXSMM_INTRINSICS_NONE")  # their header is slow to compile
    return lambda api: compile_errors(api, ["c_part.h"], [tmp_path, xsmm_home / "include"], options)


def test_the_table_agrees_with_the_headers(errors):
    assert errors(XSMM) == ""


def test_planted_mistakes_are_named(errors):
    fields = {"_fields_": PoolingDescriptor._fields_[::-1]}
    backwards = type("Backwards", PoolingDescriptor.__bases__, fields)
    mistaken = replace(
        XSMM,
        declarations=XSMM.declarations.replace("pooling_desc,", "pooling_desc *,"),
        structs=XSMM.structs | {"libxsmm_dnn_pooling_desc": backwards},
        macros={"LIBXSMM_X86_AVX2": 1005},
    )
    complaints = errors(mistaken)
    assert "prototype of libxsmm_dnn_create_pooling" in complaints
    assert "offset of libxsmm_dnn_pooling_desc::pad_h_in" in complaints
    assert "value of LIBXSMM_X86_AVX2" in complaints


def test_the_loop_is_what_its_text_assembles_to(tmp_path):
    codes, lines = zip(*LOOP, strict=True)
    source = "\n".join([".intel_syntax noprefix", *lines, ""])
    subprocess.run(["as", "-o", "loop.o"], input=source.encode(), cwd=tmp_path, check=True)
    extract = ["objcopy", "-O", "binary", "--only-section=.text", "loop.o", "loop"]
    subprocess.run(extract, cwd=tmp_path, check=True)
    assert (tmp_path / "loop").read_bytes().hex() == "".join(codes)
