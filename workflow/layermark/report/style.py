"""How every figure looks: its size, its type, and a colour and a marker for each thing in it."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib.style

Look = dict[str, Any]  # a colour and a marker

WIDTHS = {"single": 3.3, "double": 7.0}  # inches, of a paper's columns
MOST_SERIES = 8
INK, FAINT = "0.25", "0.6"

# Okabe and Ito's colours and Paul Tol's stay apart under colour blindness; markers do so in grey.
_BACKENDS = {
    "onednn": ("#0072B2", "o"),
    "libxsmm": ("#661100", "X"),
    "cudnn": ("#009E73", "s"),
    "numpy": ("#E69F00", "^"),
    "cupy": ("#CC79A7", "D"),
    "cudnn_graph": ("#56B4E9", "v"),
    "miopen": ("#D55E00", "P"),
    "torch": ("#EE3377", (4, 1, 0)),
}
_SPARE = (
    *(("#CC6677", "<"), ("#000000", ">"), ("#999933", "p"), ("#AA4499", "d")),
    *(("#44AA99", "h"), ("#882255", "*"), ("#332288", "H"), ("#117733", "8")),
)
_KINDS = {
    "convolution": ("#4477AA", "o", ""),
    "fully connected": ("#CCBB44", "s", "////"),
    "activation": ("#EE6677", "^", "...."),
    "pooling": ("#228833", "D", "\\\\\\\\"),
    "lrn": ("#AA3377", "v", "xxxx"),
    "batchnorm": ("#66CCEE", "P", "----"),
    "matmul": ("#332288", "<", "||||"),
    "softmax": ("#EE7733", ">", "++++"),
    "attention": ("#44AA99", "*", "oo"),
    "layernorm": ("#882255", "d", "//"),
    "eltwise": ("#999933", "X", "\\\\"),
}
OTHER = "other"
_OTHER_LOOK = ("#BBBBBB", "p", "")

_SETTINGS: dict[str, Any] = {
    "font.size": 8,
    "axes.titlesize": 8,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "0.9",
    "grid.linewidth": 0.6,
    "hatch.linewidth": 0.4,
    "legend.frameon": False,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.4,
    "lines.linewidth": 1,
    "lines.markersize": 4,
    "figure.labelsize": 8,
    "text.parse_math": False,  # a name with dollar signs is text
    "pdf.fonttype": 42,
    "savefig.dpi": 300,
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "layermark",  # or its ids differ on every run
}


@contextmanager
def paper_style() -> Iterator[None]:
    """A user's matplotlibrc has no say, so that a figure is the same wherever it is drawn."""
    with matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        # Text is measured before `fonts` has found a font for it.
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def backend_looks(backends: Mapping[str, str]) -> dict[str, Look]:
    """For the first series, from each one's backend. No series takes another backend's look."""
    own, spare = dict(_BACKENDS), iter(_SPARE)
    first = list(backends.items())[:MOST_SERIES]
    return {s: _look(own.pop(backend) if backend in own else next(spare)) for s, backend in first}


def plain_looks(series: Iterable[str]) -> dict[str, Look]:
    return backend_looks(dict.fromkeys(series, ""))


def shown_kind(kind: str) -> str:
    return name if (name := kind.replace("_", " ")) in _KINDS else OTHER


def kind_looks(kinds: Iterable[str]) -> dict[str, Look]:
    """In a fixed order, with a hatch for bars."""
    present = set(map(shown_kind, kinds))
    every = _KINDS | {OTHER: _OTHER_LOOK}
    return {kind: _look(look) for kind, look in every.items() if kind in present}


def ranked_looks(names: Iterable[str]) -> dict[str, Look]:
    """For the parts of bars that are not kinds of layer."""
    looks = iter(_KINDS.values())
    return {name: _look(_OTHER_LOOK if name == OTHER else next(looks)) for name in names}


def _look(values: tuple[object, ...]) -> Look:
    return dict(zip(("color", "marker", "hatch"), values, strict=False))
