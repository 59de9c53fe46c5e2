"""Evenly padded layers whose output shapes are held against a real library's."""

import random
from contextlib import suppress

from layermark.core.errors import BadInput
from layermark.layers import examples, parse_layer


def _sample(kind, more_keys, count=500):
    """The examples of a kind, and seeded others."""
    generator, layers = random.Random(kind), [each for each in examples() if each.kind == kind]
    while len(layers) < count:
        keys = {"n": (1, 4), "h": (1, 20), "w": (1, 20)}
        keys |= generator.choice([{}, {"d": (1, 9)}])
        for axis in [*keys][1:]:
            keys |= {f"kernel_size_{axis}": (1, 6), f"stride_{axis}": (1, 4), f"pad_{axis}": (0, 3)}
        text = " ".join(f"{key}={generator.randint(*bounds)}" for key, bounds in keys.items())
        with suppress(BadInput):
            layers.append(parse_layer(f"{kind} {text} {more_keys(generator)}"))
    return [layer for layer in layers if all(axis.pad == axis.pad_end for axis in layer.axes)]


def convolutions():
    def more_keys(generator):
        groups, pick = generator.randint(1, 3), generator.randint
        mode = generator.choice(["cross_correlation", "convolution", "transpose"])
        return (
            f"groups={groups} c={groups * pick(1, 3)} num_output={groups * pick(1, 3)} "
            f"dilation_h={pick(1, 3)} dilation_w={pick(1, 3)} conv_mode={mode} "
            f"output_pad_h={pick(0, 2) if mode == 'transpose' else 0}"
        )

    return _sample("convolution", more_keys)


def poolings():
    def more_keys(generator):
        mode = generator.choice(["max", "avg_include_padding", "avg_exclude_padding"])
        return f"c={generator.randint(1, 5)} pool_mode={mode}"

    return [layer for layer in _sample("pooling", more_keys) if not layer.is_l2]
