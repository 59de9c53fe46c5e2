"""DNNMark's `algo`, `algod` and preferences: what they ask for, and what DNNMark made of them."""

from collections.abc import Mapping

from layermark.core.axes import Mode
from layermark.core.errors import BadInput, warn
from layermark.core.values import Parser, choice
from layermark.workloads.readers.dnnmark_syntax import Setting
from layermark.workloads.source_layer import Stated, Tuning

# DNNMark's numbers are those of cuDNN's enums.
_FILTER = ("algo_0", "algo_1", "fft", "algo_3", "winograd", "winograd_nonfused", "fft_tiling")
_DATA = ("algo_0", "algo_1", "fft", "fft_tiling", "winograd", "winograd_nonfused")
_SEARCHES = {"cudnn": "heuristic", "auto": "fastest"}
_TRANSFORMS = ("fft", "fft_tiling", "winograd", "winograd_nonfused")


def _numbers(names: tuple[str, ...]) -> dict[str, str]:
    return {str(number): name for number, name in enumerate(names)}


_PREFERENCE = choice("fastest", "no_workspace", "specify_workspace_limit")
KEYS: Mapping[str, Parser[str]] = {
    "algo": choice(*_numbers(_FILTER), *_TRANSFORMS, *_SEARCHES),
    "algod": choice(*_numbers(_DATA), *_TRANSFORMS),
    **dict.fromkeys(("conv_fwd_pref", "conv_bwd_filter_pref", "conv_bwd_data_pref"), _PREFERENCE),
}


def stated_tunings(given: Mapping[str, Setting]) -> tuple[Stated, ...]:
    """Only for the passes of which the keys say something."""
    algo, algod, *preferences = (_word(given.get(key)) for key in KEYS)
    forward_limit, filter_limit, data_limit = (
        0 if p == "no_workspace" else None for p in preferences
    )
    on_filter = (_numbers(_FILTER) | _SEARCHES).get(algo, algo)
    on_data = _numbers(_DATA).get(algod, algod)
    forward = (
        Tuning("" if algo.isdigit() else on_filter, forward_limit),
        Tuning(algo if algo in ("fft", "winograd") else ""),
    )
    passes = (
        Stated(Mode.INFERENCE, *forward),
        Stated(Mode.FORWARD, *forward),
        Stated(
            Mode.BACKWARD_WEIGHTS,
            Tuning(on_filter, filter_limit),
            Tuning(on_filter, filter_limit if algo == "cudnn" else None),
        ),
        Stated(
            Mode.BACKWARD_DATA,
            Tuning(on_data, data_limit),
            Tuning("" if algod in ("2", "3", "4", "5") else on_data),
        ),
    )
    return tuple(each for each in passes if each.asked != Tuning())


def _word(setting: Setting | None) -> str:
    """DNNMark runs on with a word that it does not know, and so do we."""
    try:
        return KEYS[setting.key](setting.value) if setting and setting.value else ""
    except BadInput as error:
        assert setting
        warn(f"{setting.key} is ignored: {error.problem}", setting.place)
        return ""
