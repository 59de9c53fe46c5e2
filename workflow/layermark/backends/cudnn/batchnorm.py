"""Batch normalisation. Training uses the extended calls, which have the fast NHWC kernels."""

from collections.abc import Mapping
from functools import cached_property

from layermark.backends._shared.gpu_bench import Operand, Scratch
from layermark.backends._shared.gpu_tensors import GpuTensor
from layermark.backends.cudnn._bench import ONE, ZERO, CudnnBench, as_stored
from layermark.backends.kernel import Kernel
from layermark.core.axes import Layout, Mode
from layermark.core.tensors import Role, Spec
from layermark.devices.base import Launch
from layermark.layers.batchnorm import BatchNorm

_ALONE = "CUDNN_BATCHNORM_OPS_BN"  # no fused addition or activation
_ABSENT = (None, None)


def prepare(layer: BatchNorm, bench: CudnnBench) -> Kernel:
    # A backward pass follows a real forward one, which needs all of its tensors.
    bench.tensors.add("y", Spec(layer.output_shape))
    for name in ("shift", "running_mean", "running_variance", "mean", "inverse_std"):
        bench.tensors.add(name, Spec(layer.statistics_shape, Role.STATISTIC))
    calls = Calls(layer, bench, bench.tensors)
    launch = {Mode.INFERENCE: calls.inference, Mode.FORWARD: calls.forward}
    return bench.kernel(calls.variant, launch.get(bench.mode, calls.backward)())


class Calls:
    def __init__(
        self, layer: BatchNorm, bench: CudnnBench, tensors: Mapping[str, GpuTensor]
    ) -> None:
        self.layer, self.bench, self.tensors = layer, bench, tensors
        keeps_statistics = layer.save_intermediates and bench.mode is not Mode.INFERENCE
        persistent = layer.is_spatial and keeps_statistics and tensors["x"].layout is Layout.NHWC
        self.variant = "spatial_persistent" if persistent else layer.batchnorm_mode
        self.constant = f"CUDNN_BATCHNORM_{self.variant.upper()}"

        self.x, self.y = self.data("x"), self.data("y")
        self.statistics = bench.descriptor("Tensor")
        bench.cudnn("cudnnDeriveBNTensorDescriptor", self.statistics, self.x[0], self.constant)
        self.saved = self._addresses("mean", "inverse_std") if keeps_statistics else _ABSENT

    def data(self, name: str) -> Operand:
        # cuDNN describes statistics as NCHW whatever the data, and we store them as the data.
        # With one for each activation that would matter, but the order of the axes then does not.
        tensor = self.tensors[name]
        return self.bench.operand(tensor if self.layer.is_spatial else as_stored(tensor))

    @cached_property
    def reserve(self) -> Scratch:
        query = "cudnnGetBatchNormalizationTrainingExReserveSpaceSize"
        return self.bench.scratch(self.bench.ask(query, self.constant, _ALONE, None, self.x[0]))

    def _addresses(self, *names: str) -> tuple[int | None, ...]:
        """cuDNN keeps no running statistics where it is given none."""
        return tuple(self.tensors[name].address if name in self.tensors else None for name in names)

    def inference(self) -> Launch:
        return self.bench.bind(
            "cudnnBatchNormalizationForwardInference",
            *(self.constant, ONE, ZERO, *self.x, *self.y, self.statistics),
            *self._addresses("scale", "shift", "running_mean", "running_variance"),
            self.layer.epsilon,
        )

    def forward(self) -> Launch:
        bench, data = self.bench, self.x[0]
        size = bench.ask(
            "cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize",
            *(self.constant, _ALONE, data, data, data, self.statistics, None),
        )
        return bench.bind(
            "cudnnBatchNormalizationForwardTrainingEx",
            *(self.constant, _ALONE, ONE, ZERO, *self.x, *_ABSENT, *self.y),
            *(self.statistics, *self._addresses("scale", "shift")),
            *(self.layer.exp_avg_factor, *self._addresses("running_mean", "running_variance")),
            *(self.layer.epsilon, *self.saved, None, *bench.scratch(size), *self.reserve),
        )

    def backward(self) -> Launch:
        self.forward()()
        bench, data = self.bench, self.x[0]
        size = bench.ask(
            "cudnnGetBatchNormalizationBackwardExWorkspaceSize",
            *(self.constant, _ALONE, data, data, data, None, data, self.statistics, None),
        )
        return bench.bind(
            "cudnnBatchNormalizationBackwardEx",
            *(self.constant, _ALONE, ONE, ZERO, ONE, ZERO),
            *(*self.x, *_ABSENT, *self.data("dy"), *_ABSENT, *self.data("dx")),
            *(self.statistics, *self._addresses("scale", "shift", "dscale", "dshift")),
            *(self.layer.epsilon, *self.saved, None, *bench.scratch(size), *self.reserve),
        )
