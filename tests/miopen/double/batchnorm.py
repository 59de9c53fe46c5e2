"""Batch normalisation. Only its spatial kernels heed the data's layout."""

# ruff: noqa: N802 - MIOpen's names

import numpy as np

from tests.miopen.double.state import launch, require, require_plain
from tests.miopen.double.tensors import FLOAT, describe, packed, require_alike, strided, tensor

_SPATIAL = 1


def _statistics_shape(xd, mode):
    _, c, *image = tensor(xd).shape
    return (1, c, *(1 if mode == _SPATIAL else side for side in image))


def miopenDeriveBNTensorDescriptor(derived, xd, mode):
    describe(derived, FLOAT, _statistics_shape(xd, mode))


class _Norm:
    def __init__(self, mode, xd, x, sd):
        require(len(tensor(xd).shape) == 4, "a tensor is not 4-D")
        require(tensor(sd).shape == _statistics_shape(xd, mode), "the statistics do not fit")
        require(tensor(sd).type == FLOAT, "the statistics are not float")
        self._xd, self._sd, self._read = xd, sd, strided if mode == _SPATIAL else packed
        self.over = {"axis": (0, 2, 3) if mode == _SPATIAL else 0, "keepdims": True}
        self.x = np.float64(self.data(xd, x))
        self.mean, self.variance = self.x.mean(**self.over), self.x.var(**self.over)
        self.population = self.x.size / self.mean.size

    def data(self, number, address):
        require_alike(self._xd, number)
        return self._read(number, address)

    def __getitem__(self, address):
        return packed(self._sd, address)


@launch
def miopenBatchNormalizationForwardInference(
    mode, alpha, beta, xd, x, yd, y, sd, scale, shift, mean, variance, epsilon
):
    require_plain(alpha, beta)
    norm = _Norm(mode, xd, x, sd)
    normal = (norm.x - norm[mean]) / np.sqrt(np.float64(norm[variance]) + epsilon)
    norm.data(yd, y)[...] = normal * norm[scale] + norm[shift]


@launch
def miopenBatchNormalizationForwardTraining(
    mode, alpha, beta, xd, x, yd, y, sd, scale, shift, factor, mean, variance, epsilon, *saved
):
    require_plain(alpha, beta)
    norm = _Norm(mode, xd, x, sd)
    inverse = (norm.variance + epsilon) ** -0.5
    norm.data(yd, y)[...] = (norm.x - norm.mean) * inverse * norm[scale] + norm[shift]
    unbiased = norm.variance * norm.population / (norm.population - 1)
    for running, batch in ((norm[mean], norm.mean), (norm[variance], unbiased)):
        running[...] = (1 - factor) * running + factor * batch
    if all(saved):
        norm[saved[0]][...], norm[saved[1]][...] = norm.mean, inverse


@launch
def miopenBatchNormalizationBackward(
    mode, a, b, alpha, beta, xd, x, dyd, dy, dxd, dx, sd, scale, dscale, dshift, epsilon, *saved
):
    require_plain(a, b), require_plain(alpha, beta)
    norm = _Norm(mode, xd, x, sd)
    mean, inverse = norm.mean, (norm.variance + epsilon) ** -0.5
    if all(saved):
        mean, inverse = norm[saved[0]], norm[saved[1]]
    dy, normal = np.float64(norm.data(dyd, dy)), (norm.x - mean) * inverse
    plain, weighted = dy.sum(**norm.over), (dy * normal).sum(**norm.over)
    shared = (plain + normal * weighted) / norm.population
    norm.data(dxd, dx)[...] = norm[scale] * inverse * (dy - shared)
    norm[dscale][...], norm[dshift][...] = weighted, plain
