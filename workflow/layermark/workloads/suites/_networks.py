"""Image classifiers. AlexNet is DNNMark's, and the others are as torchvision builds them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from layermark.layers import split_layer
from layermark.workloads.source_layer import make_source_layer
from layermark.workloads.workload import Workload


@dataclass
class Chain:
    workload: Workload
    last: int | None = None  # the position of the layer that the next one reads

    def add(self, name: str, quoted: str) -> None:
        kind, keys = split_layer(quoted)
        items = self.workload.items
        if self.last is None:
            keys["propagation"] = "false"
        else:
            keys |= dict(zip("chw", map(str, items[self.last].layer.output_shape[1:]), strict=True))
        item = make_source_layer(
            kind, keys | {"name": name}, self.workload.at(), source=self.workload.name
        )
        items.append(replace(item, is_linked=True, previous=self.last))
        self.last = len(items) - 1

    def normalised(self, name: str, convolution: str, activation: str | None = "relu") -> None:
        self.add(name, f"convolution {convolution}")
        self.add(f"{name}_bn", "batchnorm")
        if activation:
            self.add(f"{name}_relu", f"activation activation_mode={activation}")


def _alexnet(net: Chain, has_relu: bool = True) -> None:
    convolutions = (
        "c=3 h=227 w=227 num_output=96 kernel_size=11 stride=4",
        "num_output=256 kernel_size=5 pad=2",
        *(f"num_output={channels} kernel_size=3 pad=1" for channels in (384, 384, 256)),
    )
    for number, keys in enumerate((*convolutions, "num_output=4096", "num_output=4096"), 1):
        if keys in convolutions:
            net.add(f"conv{number}", f"convolution {keys} conv_mode=convolution")
        else:
            net.add(f"fc{number}", f"fully_connected {keys}")
        if has_relu:
            net.add(f"relu{number}", "activation")
        if number in (1, 2):
            net.add(f"lrn{number}", "lrn")
        if number in (1, 2, 5):
            net.add(f"pool{number}", "pooling kernel_size=3 stride=2")
    net.add("fc8", "fully_connected num_output=1000")
    net.add("softmax", "softmax")


def _vgg16(net: Chain) -> None:
    image = "c=3 h=224 w=224"  # the first layer's; each later one takes its predecessor's output
    for stage, (channels, depth) in enumerate(((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)), 1):
        for number in range(1, depth + 1):
            keys = f"{image} num_output={channels} kernel_size=3 pad=1 bias=true"
            net.add(f"conv{stage}_{number}", f"convolution {keys}")
            net.add(f"relu{stage}_{number}", "activation")
        net.add(f"pool{stage}", "pooling kernel_size=2")
    for number in (6, 7):
        net.add(f"fc{number}", "fully_connected num_output=4096 bias=true")
        net.add(f"relu{number}", "activation")
        net.add(f"drop{number}", "dropout")
    net.add("fc8", "fully_connected num_output=1000 bias=true")


def _resnet50(net: Chain) -> None:
    net.normalised("conv1", "c=3 h=224 w=224 num_output=64 kernel_size=7 stride=2 pad=3")
    net.add("pool1", "pooling kernel_size=3 stride=2 pad=1")
    for stage, (width, blocks) in enumerate(((64, 3), (128, 4), (256, 6), (512, 3)), 2):
        for block in "abcdef"[:blocks]:
            name, start = f"res{stage}{block}", net.last
            stride = 2 if block == "a" and stage > 2 else 1
            if block == "a":
                shortcut = f"num_output={4 * width} kernel_size=1 stride={stride}"
                net.normalised(f"{name}_shortcut", shortcut, None)
                net.last = start
            net.normalised(f"{name}_1", f"num_output={width} kernel_size=1")
            net.normalised(f"{name}_2", f"num_output={width} kernel_size=3 pad=1 stride={stride}")
            net.normalised(f"{name}_3", f"num_output={4 * width} kernel_size=1", None)
            net.add(f"{name}_add", "eltwise")
            net.add(f"{name}_relu", "activation")
    net.add("pool5", "pooling kernel_size=7 pool_mode=avg")
    net.add("fc", "fully_connected num_output=1000 bias=true")


def _mobilenet_v2(net: Chain) -> None:
    relu6, channels = "clipped_relu", 32
    net.normalised("conv1", "c=3 h=224 w=224 num_output=32 kernel_size=3 stride=2 pad=1", relu6)
    stages = ((16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1))
    blocks = [(out, 1 if at else stride) for out, count, stride in stages for at in range(count)]
    for number, (outputs, stride) in enumerate(blocks, 1):
        name, wide = f"block{number}", channels * (6 if number > 1 else 1)
        if number > 1:
            net.normalised(f"{name}_expand", f"num_output={wide} kernel_size=1", relu6)
        depthwise = f"num_output={wide} groups={wide} kernel_size=3 pad=1 stride={stride}"
        net.normalised(f"{name}_depthwise", depthwise, relu6)
        net.normalised(f"{name}_project", f"num_output={outputs} kernel_size=1", None)
        if outputs == channels:
            net.add(f"{name}_add", "eltwise")
        channels = outputs
    net.normalised("conv2", "num_output=1280 kernel_size=1", relu6)
    net.add("pool", "pooling kernel_size=7 pool_mode=avg")
    net.add("drop", "dropout dropout_probability=0.2")
    net.add("fc", "fully_connected num_output=1000 bias=true")


BUILDERS: dict[str, Callable[[Chain], None]] = {
    "alexnet": _alexnet,
    "alexnet_no_relu": partial(_alexnet, has_relu=False),
    "vgg16": _vgg16,
    "resnet50": _resnet50,
    "mobilenet_v2": _mobilenet_v2,
}
