"""Batch normalisation."""

from layermark.backends.kernel import Kernel
from layermark.backends.miopen._bench import ONE, ZERO, MiopenBench
from layermark.core.axes import Mode
from layermark.core.tensors import Role, Spec
from layermark.layers.batchnorm import BatchNorm


def prepare(layer: BatchNorm, bench: MiopenBench) -> Kernel:
    def addresses(*names: str) -> list[int]:
        """A backward pass follows a real forward one, which needs all of its tensors."""
        for name in names:
            bench.tensors.add(name, Spec(layer.statistics_shape, Role.STATISTIC))
        return list(map(bench.address, names))

    # With statistics for each activation, the order of the axes does not matter.
    view = bench.data_in_2d if layer.is_spatial else bench.as_stored
    mode = "miopenBNSpatial" if layer.is_spatial else "miopenBNPerActivation"
    x, statistics = view("x"), bench.descriptor("Tensor")
    bench.miopen("miopenDeriveBNTensorDescriptor", statistics, x[0], mode)
    common = (mode, ONE, ZERO, *x, *bench.output(view), statistics, *addresses("scale", "shift"))
    running = addresses("running_mean", "running_variance")
    if bench.mode is Mode.INFERENCE:
        function = "miopenBatchNormalizationForwardInference"
        return bench.kernel(function, bench.bind(function, *common, *running, layer.epsilon))

    saved = addresses("mean", "inverse_std") if layer.save_intermediates else [0, 0]
    function = "miopenBatchNormalizationForwardTraining"
    forward = bench.bind(function, *common, layer.exp_avg_factor, *running, layer.epsilon, *saved)
    if bench.mode is Mode.FORWARD:
        return bench.kernel(function, forward)

    forward()
    function = "miopenBatchNormalizationBackward"
    backward = bench.bind(
        function,
        *(mode, ONE, ZERO, ONE, ZERO, *x, *view("dy"), *view("dx"), statistics),
        *(*addresses("scale", "dscale", "dshift"), layer.epsilon, *saved),
    )
    return bench.kernel(function, backward)
