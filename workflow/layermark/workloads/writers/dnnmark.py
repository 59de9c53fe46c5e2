"""A `.dnnmark` file with only the keys that DNNMark itself knows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from layermark.core.axes import Mode
from layermark.core.case import Case
from layermark.core.errors import Unsupported
from layermark.core.values import spell
from layermark.workloads.readers.dnnmark import read_dnnmark
from layermark.workloads.source_layer import SourceLayer
from layermark.workloads.workload import Workload
from layermark.workloads.writers._base import Use, Writer, plain

_WINDOW = "kernel_size_h kernel_size_w pad_h pad_w stride_h stride_w"
_SECTIONS = {
    "convolution": ("Convolution", f"conv_mode num_output {_WINDOW}"),
    "pooling": ("Pooling", f"pool_mode {_WINDOW}"),
    "lrn": ("LRN", "lrn_mode local_size alpha beta k"),
    "activation": ("Activation", "activation_mode"),
    "fully_connected": ("FullyConnected", "num_output"),
    "softmax": ("Softmax", "softmax_algo softmax_mode"),
    "batchnorm": ("BatchNorm", "batchnorm_mode save_intermediates exp_avg_factor epsilon"),
    "dropout": ("Dropout", "dropout_probability random_seed"),
    "bypass": ("Bypass", ""),
}
# Our reader knows more, so reading back would not show their loss.
_WORDS = {
    "activation_mode": ("relu", "sigmoid", "tanh", "soft_relu", "clipped_relu"),
    "pool_mode": ("max", "avg_include_padding", "avg_exclude_padding"),
    "softmax_mode": ("channel", "instance"),
}


class Dnnmark(Writer):
    preamble = ("[DNNMark]", "run_mode=standalone", "")

    def arranged(self, uses: Sequence[Use]) -> list[Use]:
        """A section for each layer of the source: DNNMark's program chooses the passes."""
        sections: dict[object, Use] = {}
        for item, case in uses:
            sections.setdefault((id(item), replace(case, mode=Mode.FORWARD)), (item, case))
        return list(sections.values())

    def text(self, item: SourceLayer, case: Case) -> str:
        layer = case.layer
        if layer.kind not in _SECTIONS:
            raise Unsupported(f"there is no {layer.kind}")
        title, own = _SECTIONS[layer.kind]
        keys = {"name": plain(item.name)}
        keys |= {key: spell(getattr(layer, key)) for key in (*"nchw", *own.split())}
        keys["previous_layer"] = "null"
        for key in (key for key, words in _WORDS.items() if keys.get(key, words[0]) not in words):
            raise Unsupported(f"{key}={keys[key]}")
        if keys.get("activation_mode") == "clipped_relu":
            raise Unsupported("its clipped_relu has a ceiling of zero")
        if keys.get("save_intermediates") == "false":  # on which DNNMark crashes
            keys["save_intermediates"] = "true"
        if float(keys.get("epsilon", 1)) < 1e-5:  # the least that DNNMark takes
            keys["epsilon"] = "1e-5"
        if layer.kind == "convolution" and not item.propagation:
            keys["propagation"] = "false"
        return "".join([f"[{title}]\n", *(f"{key}={value}\n" for key, value in keys.items()), "\n"])

    def read(self, text: str, workload: Workload) -> None:
        workload.items = read_dnnmark(text, Path())
