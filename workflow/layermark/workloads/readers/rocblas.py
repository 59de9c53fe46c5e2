"""rocblas-bench and hipblaslt-bench commands, as those libraries log them or people type them."""

import re
from dataclasses import dataclass

from layermark.core.axes import Layout, Mode, Precision
from layermark.core.errors import BadInput, Unsupported
from layermark.core.values import parse_key, real, shorten, whole
from layermark.workloads.readers.draft import NO_SUCH_LAYER, LayerDraft, product_keys
from layermark.workloads.readers.scanning import Call, LogFormat, Scanner, after_program
from layermark.workloads.text import without_shell

_PROGRAM = re.compile(r"(?<![\w-])(?=(?:rocblas|hipblas|hipblaslt)-bench(?:\.exe)?[\"']?\s+-)")
_FLAG = re.compile(r"(?<!\S)--?([A-Za-z]\w*)(?:(?:=|\s+)((?!--?[A-Za-z])\S+))?")
_PRODUCTS = re.compile(r"gemm(_strided)?(_batched)?(_ex)?(_64)?|matmul")
_SYNONYMS = {
    **{"f": "function", "r": "precision", "batch": "batch_count"},
    **{"sizem": "m", "sizen": "n", "sizek": "k", "transposeA": "transA", "transposeB": "transB"},
}
_PRECISIONS = {
    **dict.fromkeys(("s", "f32_r"), Precision.F32),
    **dict.fromkeys(("h", "f16_r"), Precision.F16),
    "bf16_r": Precision.BF16,
    "i8_r": Precision.INT8,
}
_XF32_MATH_MODE = "1"  # rocblas_xf32_xdl_math_op


@dataclass(frozen=True)
class _Command(Call):
    text: str  # from the program's name on

    @property
    def flags(self) -> dict[str, str]:
        is_lt = self.text.startswith("hipblaslt")
        defaults = {"function": "matmul" if is_lt else "gemm", "m": "128", "n": "128", "k": "128"}
        defaults |= {"precision": "f16_r" if is_lt else "f32_r", "transA": "N", "transB": "N"}
        given = _FLAG.findall(self.text)
        return defaults | {_SYNONYMS.get(flag, flag): value.strip("\"',") for flag, value in given}

    @property
    def what(self) -> str:
        return self.flags["function"] or "command"

    def draft(self) -> LayerDraft:
        flags = self.flags
        if "yaml" in flags or "data" in flags:
            raise Unsupported("its problems are in another file")
        if not _PRODUCTS.fullmatch(self.what):
            raise Unsupported(NO_SUCH_LAYER)
        if "grouped_gemm" in flags:
            raise Unsupported("Layermark has no grouped matrix product")
        is_batched = "batched" in self.what or self.what == "matmul"
        batch = _number(flags, "batch_count", 1) if is_batched else 1
        m, n, k = (_number(flags, size, 0) for size in "mnk")
        a, b = _is_transposed(flags, "transA"), _is_transposed(flags, "transB")
        precision = _precision(flags)
        packed = {"lda": k if a else m, "ldb": n if b else k, "ldc": m, "ldd": m}
        left_out = _extras(flags, precision, batch, packed)
        if precision is Precision.INT8:
            if batch > 1:
                raise Unsupported("Layermark has int8 only in convolution and fully connected")
            keys = {"n": n, "c": k, "num_output": m, "requantize": _result(flags) == "i8_r"}
            return LayerDraft(
                "fully_connected", keys, [Mode.FORWARD], precision, Layout.NCHW, left_out
            )
        # BLAS stores by columns. Read by rows, the same memory holds the product B'A'.
        product = product_keys((batch, n, k), (batch, k, m), b, a)
        return LayerDraft("matmul", product, [Mode.FORWARD], precision, Layout.NCHW, left_out)


def _number(flags: dict[str, str], name: str, default: int) -> int:
    return parse_key(name, flags.get(name, str(default)), whole(0, 2**62))


def _is_transposed(flags: dict[str, str], name: str) -> bool:
    if flags[name].upper() not in ("N", "T", "C"):
        raise BadInput(f"--{name} is {shorten(flags[name])}, not one of N, T, C")
    return flags[name].upper() != "N"


def _result(flags: dict[str, str]) -> str:
    return flags.get("d_type") or flags.get("c_type") or flags.get("a_type") or flags["precision"]


def _precision(flags: dict[str, str]) -> Precision:
    a, b = (flags.get(name) or flags["precision"] for name in ("a_type", "b_type"))
    for name in (name for name in (a, b) if name not in _PRECISIONS):
        raise Unsupported(f"Layermark has no precision {shorten(name)}")
    if _PRECISIONS[a] is not _PRECISIONS[b]:
        raise Unsupported(f"Layermark has no product of {a} and {b}")
    is_xf32 = flags.get("compute_type") == "xf32_r" or flags.get("math_mode") == _XF32_MATH_MODE
    return Precision.TF32 if is_xf32 and _PRECISIONS[a] is Precision.F32 else _PRECISIONS[a]


def _extras(
    flags: dict[str, str], precision: Precision, batch: int, packed: dict[str, int]
) -> list[str]:
    """What the call does, and its layer does not."""
    stored = Precision.F32 if precision is Precision.TF32 else precision
    activation = flags.get("activation_type", "none")
    found = {
        "addend (beta)": parse_key(
            "beta", flags.get("beta", "0"), real("a number", lambda _: True)
        ),
        "bias": "bias_vector" in flags,
        f"activation {activation[:40]}": activation != "none",
        "mixing of types": stored not in (Precision.INT8, _PRECISIONS.get(_result(flags))),
        "set of strides": any(_number(flags, name, 0) > size for name, size in packed.items()),
        "broadcast of an operand": batch > 1
        and "0" in (flags.get("stride_a"), flags.get("stride_b")),
    }
    return [what for what, is_there in found.items() if is_there]


def _command_in(line: str) -> _Command | None:
    text = after_program(line, _PROGRAM) if "-bench" in line else None
    return _Command(without_shell(text)) if text else None


class _Scanner(Scanner):
    def scan(self, line: str, number: int) -> bool:
        if command := _command_in(line):
            self.tally.add(command, number)
        return bool(command)


LOG = LogFormat(re.compile("-bench"), _command_in, _Scanner)
