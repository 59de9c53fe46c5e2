"""A network: layers that run as one sequence, each on what an earlier one wrote."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from layermark.core.axes import Mode
from layermark.core.layer import Layer
from layermark.core.tensors import ArrayModule, Arrays, Input, Output, Shape


class Link(NamedTuple):
    layer: Layer
    previous: int | None  # the position of the layer whose output it reads; None for a root
    propagation: bool = True  # if not, it passes no gradient back


class Step(NamedTuple):
    layer: Layer
    mode: Mode
    source: int | None  # the position of the step whose y, or dx, is this one's x, or dy


def can_hand_on(earlier: Layer, later: Layer) -> bool:
    """Whether the second layer can take the first one's result as it is, in floating point."""
    y, x = earlier.outputs(Mode.INFERENCE)["y"], later.inputs(Mode.INFERENCE).get("x")
    if y.format and y.format.is_integer:
        return False
    return x is not None and (y.shape, y.format) == (x.shape, x.format)


@dataclass(frozen=True, kw_only=True)
class Network(Layer):
    """Its shape is that of its first layer. It has no reference: each step has its own."""

    kind = "network"
    examples = (
        "convolution n=3 c=3 h=9 w=8 num_output=5 kernel_size=3 propagation=false"
        " | batchnorm batchnorm_mode=per_activation | activation | lrn local_size=3"
        " | pooling kernel_size=2 | dropout | fully_connected num_output=6 | bypass | softmax",
        "convolution n=2 c=16 h=6 w=5 num_output=16 kernel_size=1 | activation"
        " | convolution num_output=8 kernel_size=3 previous=1 | bypass n=1 c=4 previous=0",
        "convolution n=2 c=3 d=5 h=4 w=6 num_output=4 kernel_size=2 | pooling kernel_size=2"
        " | softmax softmax_mode=instance | fully_connected num_output=3 | activation",
        "bypass n=2 c=3 h=4 w=5 | matmul num_output=6 transpose_b=true | activation",
        "layernorm n=2 c=5 h=4 w=6 | eltwise | resize | instancenorm | concat | split axis=w"
        " | reduce axes=hw reduce_mode=mean",
    )

    links: tuple[Link, ...]

    @classmethod
    def of(cls, *links: Link) -> Self:
        first = links[0].layer
        return cls(**dict(zip(first.shape_keys, first.input_shape, strict=True)), links=links)

    @property
    def modes(self) -> tuple[Mode, ...]:
        can_learn = all(Mode.BACKWARD_DATA in link.layer.modes for link in self.links)
        backward = [Mode.BACKWARD] if can_learn and self.steps(Mode.BACKWARD) else []
        return (Mode.INFERENCE, Mode.FORWARD, *backward)

    @property
    def has_algorithms(self) -> bool:
        return any(link.layer.has_algorithms for link in self.links)

    @property
    def output_shape(self) -> Shape:
        return self.links[-1].layer.output_shape

    def steps(self, mode: Mode) -> list[Step]:
        if mode is not Mode.BACKWARD:
            return [Step(link.layer, mode, link.previous) for link in self.links]
        steps: list[Step] = []
        gradients: dict[int | None, int] = {}  # of a layer with two readers, the last one written
        for position, (layer, previous, propagation) in reversed(list(enumerate(self.links))):
            if Mode.BACKWARD_WEIGHTS in layer.modes:
                steps.append(Step(layer, Mode.BACKWARD_WEIGHTS, gradients.get(position)))
            if propagation:
                steps.append(Step(layer, Mode.BACKWARD_DATA, gradients.get(position)))
                gradients[previous] = len(steps) - 1
        return steps

    def parts(self, mode: Mode) -> list[tuple[Layer, Mode]]:
        return [(step.layer, step.mode) for step in self.steps(mode)]

    def inputs(self, mode: Mode) -> dict[str, Input]:
        each = enumerate(layer.inputs(own) for layer, own in self.parts(mode))
        return {f"{at}.{name}": spec for at, specs in each for name, spec in specs.items()}

    def outputs(self, mode: Mode) -> dict[str, Output]:
        each = enumerate(layer.outputs(own) for layer, own in self.parts(mode))
        return {f"{at}.{name}": spec for at, specs in each for name, spec in specs.items()}

    def flops(self, mode: Mode) -> int:
        return sum(layer.flops(own) for layer, own in self.parts(mode))

    def reference(self, xp: ArrayModule, mode: Mode, given: Arrays) -> Arrays:
        raise TypeError("a network is verified step by step")

    def without_int8_keys(self) -> Self:
        links = tuple(link._replace(layer=link.layer.without_int8_keys()) for link in self.links)
        return self if links == self.links else replace(self, links=links)

    def with_batch(self, n: int) -> Self:
        links = (link._replace(layer=link.layer.with_batch(n)) for link in self.links)
        return replace(self, n=n, links=tuple(links))

    def settings(self) -> dict[str, str]:
        keys: dict[str, str] = {}
        for at, (layer, *_) in enumerate(self.links):
            own = {"type": layer.kind} | layer.settings() | self._wiring(at)
            keys |= {f"{at}.{key}": value for key, value in own.items()}
        return keys

    def _wiring(self, position: int) -> dict[str, str]:
        """The keys of a link, unless it is as usual. Users count from 1, and 0 is no layer."""
        _, previous, propagation = self.links[position]
        number = 0 if previous is None else previous + 1
        keys = {} if number == position else {"previous": str(number)}
        return keys if propagation else keys | {"propagation": "false"}

    def __str__(self) -> str:
        def text(position: int, link: Link) -> str:
            axes = (*link.layer.shape_keys, *link.layer.dimensions().values())
            implied = () if link.previous is None else axes
            own = (word for word in str(link.layer).split() if word.split("=")[0] not in implied)
            return " ".join([*own, *map("=".join, self._wiring(position).items())])

        return f"{self.kind} " + " | ".join(text(*each) for each in enumerate(self.links))
