"""The `ConvolutionParams` dump that PyTorch adds to a cuDNN error."""

import re
from dataclasses import dataclass

from layermark.core.axes import Mode
from layermark.workloads.readers.cudnn_descriptors import (
    Descriptor,
    Operation,
    allowing_tf32,
    convolution,
)
from layermark.workloads.readers.draft import LayerDraft
from layermark.workloads.readers.scanning import Call, LogFormat, Scanner, Tally

_START = re.compile(r"ConvolutionParams(?:\s|\\n)*(?:$|(?:memory_format|data_type) =)")
# The dump is also found on one line, as Python prints an exception's repr.
_ENTRY = re.compile(
    r"(input|output|weight): (?:Tensor|Filter)Descriptor"
    r"|(data_type|type|tensor_format|allow_tf32|dimA|strideA|padding|stride|dilation)"
    r" = (\[[\d, ]*\]|\d[\d, ]*|\w+)"
    r"|(Forward algorithm|Backward (?:data|filter) algorithm|grad_input|grad_weight): (?:\d|0x)"
)
_MODES = {
    "Forward algorithm": Mode.FORWARD,
    **dict.fromkeys(("Backward data algorithm", "grad_input"), Mode.BACKWARD_DATA),
    **dict.fromkeys(("Backward filter algorithm", "grad_weight"), Mode.BACKWARD_WEIGHTS),
}
_IN_CUDNN = {"padding": "padA", "stride": "strideA", "dilation": "dilationA"}
_IN_CUDNN |= {"tensor_format": "format"}
_MOST_LINES = 80  # a dump has about 35, and pasting may add a blank line after each


@dataclass(frozen=True)
class _Dump(Call):
    entries: tuple[tuple[str, str, str, str], ...]

    @property
    def what(self) -> str:
        return "ConvolutionParams"

    def draft(self) -> LayerDraft:
        """Only dumps from the fixed-function API say which pass failed."""
        dump, mode = Operation(), None
        part: Descriptor = dump
        for tensor, name, value, direction in self.entries:
            if tensor:
                part = dump.parts.setdefault(tensor, Descriptor())
            elif name:
                part.values.setdefault(_IN_CUDNN.get(name, name), value)
            else:
                mode = mode or _MODES[direction]
        x, w, y = map(dump.part, ("input", "weight", "output"))
        return allowing_tf32(convolution(x, w, y, dump, mode), dump.get("allow_tf32") == "true")


class _Scanner(Scanner):
    def __init__(self, tally: Tally) -> None:
        super().__init__(tally)
        self._line = 0  # on which the open dump began
        self._entries: list[tuple[str, str, str, str]] = []

    def scan(self, line: str, number: int) -> bool:
        if "ConvolutionParams" in line and (start := _START.search(line)):
            self.finish()
            self._line, self._entries = number, _ENTRY.findall(line, start.start())
            return True
        if not self._line:
            return False
        if number > self._line + _MOST_LINES:
            self.finish()
            return False
        entries = _ENTRY.findall(line)
        self._entries += entries
        return bool(entries)

    def finish(self) -> None:
        if self._line:
            self.tally.add(_Dump(tuple(self._entries)), self._line)
        self._line = 0


LOG = LogFormat(re.compile("ConvolutionParams"), _START.search, _Scanner)
