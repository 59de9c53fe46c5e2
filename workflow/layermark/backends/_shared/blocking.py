"""NC1HWC0 on an array module: channels in blocks, which come last in memory."""

from layermark.core.axes import CHANNEL_BLOCK
from layermark.core.tensors import Array, ArrayModule, Shape


def blocked_shape(shape: Shape) -> Shape:
    n, c, *image = shape
    return (n, -(-c // CHANNEL_BLOCK), *image, CHANNEL_BLOCK)


def write_blocks(xp: ArrayModule, blocks: Array, array: Array) -> None:
    """The padding of the last block stays as it is."""
    target, (full, rest) = xp.moveaxis(blocks, -1, 2), divmod(array.shape[1], CHANNEL_BLOCK)
    target[:, :full] = array[:, : full * CHANNEL_BLOCK].reshape(target[:, :full].shape)
    if rest:
        target[:, full, :rest] = array[:, -rest:]


def read_blocks(xp: ArrayModule, blocks: Array, channels: int) -> Array:
    return xp.moveaxis(blocks, -1, 2).reshape(len(blocks), -1, *blocks.shape[2:-1])[:, :channels]
