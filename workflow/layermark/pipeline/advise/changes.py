"""The changes to try on a model, each with the statements that make it."""

import operator
import platform
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

from layermark.core.axes import Layout, Mode, Precision
from layermark.core.case import Options, kind_of
from layermark.devices.host import int8_saturates
from layermark.pipeline.advise.effects import Effect, Step, can_fold, has_images, rounded_up
from layermark.runtimes.recipe import ModelInput, Recipe

_MORE_EXAMPLES = 4
_LONGEST_TO_BATCH_US = 200_000  # a longer call has long since filled the device
_TILES = {"cpu": 16}  # a vector of f32 in AVX-512; two or four in AVX2 and Neon
_CARD_TILE = 8  # what tensor cores need in 16 bits
_MOST_SIZES = 4
_LEAST_HELP = 1.02  # the speed-up of a change that is worth adding to others
_TORCH_TYPES = {Precision.BF16: "torch.bfloat16", Precision.F16: "torch.float16"}
_KEEP_MEMORY = (
    "import ctypes",
    "M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4",
    "ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, -1)",
    "ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)",
)
_BATCH = f"batch of {_MORE_EXAMPLES} times the size (per example)"


@dataclass(frozen=True)
class Change:
    name: str
    aspects: tuple[str, ...]  # what it sets; two changes can be combined if they share none
    recipe: Recipe | None  # None if it cannot be made to a model that runs
    effect: Effect | None = None  # None if no layer alone shows it
    words: str = ""  # how to make it, if there is no recipe
    threads: int | None = None
    is_slow: bool = False  # making it takes a minute or more

    @property
    def how(self) -> str:
        return self.words or str(self.recipe)

    def is_part_of(self, other: "Change") -> bool:
        return set(self.name.split(" + ")) < set(other.name.split(" + "))

    def __add__(self, other: "Change") -> "Change":
        return Change(
            f"{self.name} + {other.name}",
            self.aspects + other.aspects,
            self.recipe and other.recipe and self.recipe + other.recipe,
            self.effect and other.effect and self.effect + other.effect,
            " ".join(filter(None, (self.words, other.words))),
            self.threads or other.threads,
        )


@dataclass(frozen=True)
class Situation:
    steps: Sequence[Step]
    options: Options
    whole_us: float
    inputs: Sequence[ModelInput] = ()
    has_tf32: bool = False
    churns_memory: bool = False

    @property
    def is_on_card(self) -> bool:
        return self.options.device != "cpu"

    @property
    def learns(self) -> bool:
        return any(case.mode is not Mode.INFERENCE for step in self.steps for case in step.cases)

    @property
    def is_f32(self) -> bool:
        """Whether most of its arithmetic is."""
        cases = [case for step in self.steps for case in step.cases]
        wide = (case for case in cases if case.precision in (Precision.F32, Precision.TF32))
        return 2 * sum(case.flops for case in wide) >= sum(case.flops for case in cases)

    @property
    def half_precisions(self) -> list[Precision]:
        return [Precision.BF16, *[Precision.F16] * self.is_on_card] * self.is_f32

    @property
    def fewer_threads(self) -> list[int]:
        threads = self.options.threads or 1
        return [count for count in (threads // 2, threads // 4) if count]

    @property
    def batch(self) -> int:
        return next((each.batch for each in self.inputs if each.batch), 0)

    @property
    def to_batch(self) -> list[str]:
        """The inputs that a larger batch would repeat."""
        names = [each.name for each in self.inputs if each.batch and each.batch == self.batch]
        return names if self.whole_us < _LONGEST_TO_BATCH_US else []

    def has(self, kind: str) -> bool:
        return any(step.item.layer.kind == kind for step in self.steps)


def pytorch_changes(now: Situation) -> Iterator[Change]:
    """In the order in which their statements must run."""
    if any(can_fold(now.steps, at) for at in range(len(now.steps))):
        fuse = ("from torch.fx.experimental.optimization import fuse", "model = fuse(model)")
        name = "batch norms folded into convolutions"
        yield Change(name, ("fusion",), Recipe(fuse), Effect(folds_batchnorm=True))
    yield from _pytorch_precisions(now)
    if has_images(now.steps):
        relaid = Recipe(("model = model.to(memory_format=torch.channels_last)",))
        yield Change("channels_last", ("layout",), relaid, Effect(layout=Layout.NHWC))
    for count in now.fewer_threads:
        recipe = Recipe((f"torch.set_num_threads({count})",))
        yield Change(_threads(count), ("threads",), recipe, Effect(threads=count), threads=count)
    if now.churns_memory and platform.libc_ver()[0] == "glibc":
        yield Change("malloc keeps freed memory", ("memory",), Recipe(_KEEP_MEMORY))
    if kind_of(now.options.device) == "gpu" and now.has("convolution"):
        search = Recipe(("torch.backends.cudnn.benchmark = True",))
        yield Change("search for convolution algorithms", ("search",), search)
    if names := now.to_batch:
        repeats = tuple(f"{name} = torch.cat([{name}] * {_MORE_EXAMPLES})" for name in names)
        recipe = Recipe(repeats, examples=_MORE_EXAMPLES)
        yield Change(_BATCH, ("batch",), recipe, Effect(examples=_MORE_EXAMPLES))
    compiled = Recipe(("model = torch.compile(model)",))
    yield Change("torch.compile", ("fusion",), compiled, is_slow=True)


def _pytorch_precisions(now: Situation) -> Iterator[Change]:
    aspects, kind = ("precision",), kind_of(now.options.device)
    floats = [each.name for each in now.inputs if each.dtype == "float32"]
    for precision in now.half_precisions:
        dtype = _TORCH_TYPES[precision]
        if not now.learns:  # which needs its weights in f32
            casts = tuple(f"{name} = {name}.to({dtype})" for name in floats)
            recipe = Recipe((f"model = model.to({dtype})",), casts)
            yield Change(precision.value, aspects, recipe, Effect(precision))
        if not now.learns or precision is Precision.BF16:  # f16 would need a scaled loss
            device = "cuda" if kind == "gpu" else kind
            # Its cache would hold all the converted weights until the call ends, in fresh pages.
            settings = f"{device!r}, {dtype}{', cache_enabled=False' * (not now.learns)}"
            wrapped = f"model.forward = torch.autocast({settings})(model.forward)"
            effect = Effect(precision, is_mixed=True)
            yield Change(f"autocast to {precision}", aspects, Recipe((wrapped,)), effect)
    if now.has_tf32 and now.is_f32:
        recipe = Recipe(("torch.set_float32_matmul_precision('high')",))
        yield Change("tf32", aspects, recipe, Effect(Precision.TF32))
    if now.is_f32 and now.has("fully_connected") and not (now.is_on_card or now.learns):
        quantise = "model = torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear})"
        if not has_images(now.steps) or now.has("attention"):  # else its time is in convolutions
            yield Change("dynamic int8", aspects, Recipe((quantise,)))


def onnx_changes(now: Situation) -> Iterator[Change]:
    """None has an effect: no backend has ONNX Runtime's kernels, so only a trial can tell."""
    if now.has("attention") and now.is_f32:
        fuse = (
            "from onnxruntime.transformers.optimizer import optimize_model",
            "optimize_model(path, opt_level=0).save_model_to_file('fused.onnx')",
            "path = 'fused.onnx'",
        )
        yield Change("transformer fusions", ("fusion",), Recipe(converts=fuse))
    if now.is_f32:
        yield from _onnx_precisions(now)
    if now.is_on_card and has_images(now.steps):
        yield Change("nhwc", ("layout",), Recipe(("provider_options['prefer_nhwc'] = '1'",)))
    for count in now.fewer_threads:
        recipe = Recipe((f"options.intra_op_num_threads = {count}",))
        yield Change(_threads(count), ("threads",), recipe, threads=count)
    if names := now.to_batch:
        repeated = f"inputs[name].repeat({_MORE_EXAMPLES}, 0)"
        if now.batch > 1:  # the first examples must stay the first
            repeated = f"inputs[name][[*range({now.batch})] * {_MORE_EXAMPLES}]"
        repeats = f"inputs |= {{name: {repeated} for name in {names!r}}}"
        yield Change(_BATCH, ("batch",), Recipe((repeats,), examples=_MORE_EXAMPLES))


def _onnx_precisions(now: Situation) -> Iterator[Change]:
    if now.is_on_card:
        convert = (
            "import onnx",
            "from onnxruntime.transformers.float16 import convert_float_to_float16",
            "onnx.save(convert_float_to_float16(onnx.load(path), keep_io_types=True), 'f16.onnx')",
            "path = 'f16.onnx'",
        )
        yield Change("f16", ("precision",), Recipe(converts=convert))
    elif now.has("fully_connected"):
        quantise = (
            "import onnx",
            "from onnxruntime.quantization import quantize_dynamic",
            "quantize_dynamic(onnx.load(path), 'int8.onnx', ['MatMul', 'Attention'], "
            f"per_channel=True, {'reduce_range=True, ' * int8_saturates()}"
            "extra_options={'DefaultTensorType': onnx.TensorProto.FLOAT})",
            "path = 'int8.onnx'",
        )
        yield Change("dynamic int8", ("precision",), Recipe(converts=quantise))
    if not now.is_on_card and platform.machine() == "aarch64":
        key = "mlas.enable_gemm_fastmath_arm64_bfloat16"
        recipe = Recipe((f"options.add_session_config_entry({key!r}, '1')",))
        yield Change("bf16 products", ("precision",), recipe)


def layer_changes(now: Situation) -> Iterator[Change]:
    """For a source that does not run. Each names the flag with which `bench` times it."""
    tf32 = [Precision.TF32] * (now.is_on_card and now.is_f32)
    for each in (*now.half_precisions, *tf32):
        yield Change(each.value, ("precision",), None, Effect(each), f"--precision {each}")
    if has_images(now.steps):
        yield Change("nhwc", ("layout",), None, Effect(layout=Layout.NHWC), "--layout nhwc")
    for count in now.fewer_threads:
        yield Change(
            _threads(count), ("threads",), None, Effect(threads=count), f"--threads {count}"
        )
    if now.to_batch:
        flag = f"--batch-size {now.batch * _MORE_EXAMPLES}"
        yield Change(_BATCH, ("batch",), None, Effect(examples=_MORE_EXAMPLES), flag)


def porting_changes(now: Situation) -> Iterator[Change]:
    """What an ONNX model would gain from kernels that ONNX Runtime does not have."""
    if now.is_f32 and not now.is_on_card and platform.machine() != "aarch64":
        words = "move the model to a runtime that computes in bf16 on a CPU, such as PyTorch"
        yield Change("bf16", ("precision",), None, Effect(Precision.BF16), words)


def combinations(predicted: Mapping[Change, float]) -> Iterator[Change]:
    """The best change of each aspect together, and those with a layout that lost by itself.

    A layout may pay only in a narrower precision. A larger batch is for another use, and malloc's
    setting is the whole process's, so those two stay out.
    """
    chosen: list[Change] = []
    taken = {"batch", "memory", "shape"}
    for change in sorted(predicted, key=lambda each: -predicted[each]):
        if predicted[change] > _LEAST_HELP and taken.isdisjoint(change.aspects):
            chosen.append(change)
            taken.update(change.aspects)
    layouts = [each for each in predicted if each.aspects == ("layout",)]
    groups = [chosen]
    if "precision" in taken and "layout" not in taken and layouts:
        groups.append(chosen + layouts)
    for group in groups:
        if len(group) > 1:
            yield reduce(operator.add, (each for each in predicted if each in group))


def retraining_changes(now: Situation) -> Iterator[Change]:
    tile, flops = _TILES.get(now.options.device, _CARD_TILE), Counter[str]()
    for _, (case, *_) in now.steps:
        old, new = case.layer, rounded_up(case.layer, tile)
        for key in ("c", "num_output") if old != new else ():
            if getattr(old, key) != getattr(new, key):
                flops[f"{getattr(old, key)} to {getattr(new, key)}"] += case.flops
    if flops:
        sizes = ", ".join(text for text, _ in flops.most_common(_MOST_SIZES))
        words = f"widen {sizes}{' and so on' * (len(flops) > _MOST_SIZES)}, and train again"
        yield Change(f"channels in multiples of {tile}", ("shape",), None, Effect(tile=tile), words)


def _threads(count: int) -> str:
    return f"{count} thread{'s' * (count > 1)}"
