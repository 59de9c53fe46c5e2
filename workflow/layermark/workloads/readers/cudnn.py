"""cuDNN's API log, versions 7 to 9, which CUDNN_LOGLEVEL_DBG=3 turns on. A call looks like this:

I! CuDNN (v91900 56) function cudnnConvolutionForward() called:
i!     xDesc: type=cudnnTensorDescriptor_t:
i!         dimA: type=int; val=[4,24,1,100];

Indentation is not relied on, since pasting loses it: a value belongs to the descriptor before it.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from layermark.workloads.readers.cudnn_descriptors import Descriptor, Operation
from layermark.workloads.readers.cudnn_functions import SEARCH, function_draft
from layermark.workloads.readers.cudnn_graphs import graph_draft
from layermark.workloads.readers.draft import LayerDraft
from layermark.workloads.readers.scanning import Call, LogFormat, Scanner, Tally

_HEADER = re.compile(r"I! +CuDNN \(v(\d{1,9})[^)]{0,20}\) function cudnn(\w+)\(\) called")
_ENTRY = re.compile(
    r"\s*(\w+): +(?:type=(\w+)(?::|; +val=([^;(]*))|location=\w+; +addr=(NULL_PTR))"
)
_NODE = re.compile(r"CUDNN_BACKEND_OPERATION_(\w+)_DESCRIPTOR")
_LAUNCH = re.compile(r"Forward|Backward|Execute|Loss|Im2Col|Tensor(Ex)?$|(Transform|Reorder)Filter")
_NO_LAUNCH = re.compile(r"Get|Find|Descriptor|Internal|Visualize|VersionCheck")
_GRAPH_CALLS = ("BackendExecute", "BackendPopulateCudaGraph", "BackendFinalize")
_TENSOR_CORES = "CUDNN_NUMERICAL_NOTE_TENSOR_CORE"
# These differ between calls of one layer.
_INCIDENTAL = re.compile(
    rf"(?!{_TENSOR_CORES}$)CUDNN_|handle|algo$|(work|reserve)[sS]pace|engine_id|alignment|seed"
)
_MOST_ENTRIES = 20_000  # of one call, so that memory stays small whatever the file holds

Entry = tuple[str, str, str | None]  # name, type, and the value unless it opens a descriptor


@dataclass(frozen=True)
class _Call(Call):
    function: str
    version: int
    entries: tuple[Entry, ...]

    @property
    def what(self) -> str:
        return f"cudnn{self.function}"

    @property
    def is_preparation(self) -> bool:
        return self.function == "BackendFinalize" or bool(SEARCH.match(self.function))

    @property
    def keys_in_search(self) -> dict[str, object]:
        is_fused = self.function == "ConvolutionBiasActivationForward"
        return {"bias": False, "fuse": "none"} if is_fused else {}

    def draft(self) -> LayerDraft:
        call, *nodes = self._operations()
        if self.function not in _GRAPH_CALLS:
            return function_draft(call, self.version)
        return graph_draft(nodes, (_TENSOR_CORES, "bool", "true") in self.entries)

    def _operations(self) -> list[Operation]:
        """The call itself, and then each node of its graph."""
        operations, part = [Operation(name=self.function)], Descriptor()
        for name, kind, value in self.entries:
            if value is not None:
                part.values.setdefault(name, value)
                operations[-1].values.setdefault(name, value)
            elif node := _NODE.fullmatch(kind):
                operations.append(Operation(name=node[1]))
                part = Descriptor()
            else:
                part = Descriptor()
                operations[-1].parts.setdefault(name, part)
        return operations


@lru_cache(maxsize=1 << 14)
def _entry(text: str) -> Entry | None:
    found = _ENTRY.match(text)
    # Softmax's `algo` is no choice of a kernel: it says which function is computed.
    if not found or (_INCIDENTAL.match(found[1]) and "CUDNN_SOFTMAX_" not in text):
        return None
    name, kind, value, null = found.groups()
    return name, kind or "", null or (value and value.strip())


class _Scanner(Scanner):
    def __init__(self, tally: Tally) -> None:
        super().__init__(tally)
        self._function, self._version, self._line = "", 0, 0  # of the call that is being read
        self._entries: list[Entry] = []
        self._queries: dict[_Call, int] = {}
        self._has_launches = False

    def scan(self, line: str, number: int) -> bool:
        if "! " not in line:
            return False
        if "CuDNN (" in line and (header := _HEADER.search(line)):
            self._end_call()
            name = header[2]
            is_launch = _LAUNCH.search(name) and not _NO_LAUNCH.search(name)
            if is_launch or name in _GRAPH_CALLS or SEARCH.match(name):
                self._function, self._version, self._line = name, int(header[1]), number
            return True
        _, mark, text = line.partition("i! ")
        if mark and self._function:
            if text.startswith("Time:"):
                self._end_call()
            elif (entry := _entry(text)) and len(self._entries) < _MOST_ENTRIES:
                self._entries.append(entry)
        return bool(mark)

    def finish(self) -> None:
        """Frameworks ask about passes that they never run, so queries count only on their own."""
        self._end_call()
        for query, line in () if self._has_launches else self._queries.items():
            self.tally.add(query, line)

    def _end_call(self) -> None:
        if not self._function:
            return
        # A function's result is logged like a second call, whose only entry is its status.
        entries = tuple(entry for entry in self._entries if entry[0] != "status")
        is_wanted = bool(entries)
        if is_wanted and self._function == "BackendFinalize":  # which every descriptor goes through
            is_graph = entries[0][1] == "CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR"
            is_wanted = is_graph and len(entries) > 1
        call = _Call(self._function, self._version, entries)
        if is_wanted and self._function.startswith("Get"):
            self._queries.setdefault(call, self._line)
            self.tally.workload.refuse_too_many(len(self._queries))
        elif is_wanted:
            self._has_launches |= not call.is_preparation
            self.tally.add(call, self._line)
        self._function, self._entries = "", []


LOG = LogFormat(re.compile(r"CuDNN \(v"), _HEADER.search, _Scanner)
