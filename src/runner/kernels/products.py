"""The two matrix products that a network needs. The batch is the axis that fills the vectors."""

from runner.kernels.jit import subroutine
from runner.kernels.numbers import Matrix
from runner.kernels.simd import LANES, REGISTERS, blas_product, dot_tile, product_tile

# A tile's sums take half of the registers, and its factors need the rest.
_HEIGHT, _VECTORS = 4, REGISTERS // 8
_WIDTH = _VECTORS * LANES
_block, _row = product_tile(_HEIGHT, _VECTORS), product_tile(1, _VECTORS)
_narrow_block, _narrow_row = product_tile(_HEIGHT, 1), product_tile(1, 1)
_DOT_HEIGHT = REGISTERS // 8
_dot_block, _dot_row = dot_tile(_DOT_HEIGHT), dot_tile(1)

# A product of more multiply-adds goes to BLAS, which is about as fast by then, and has threads.
LARGEST_TILED = 256**3


@subroutine
def multiply(out: Matrix, left: Matrix, right: Matrix, transpose: bool) -> None:
    """out (M, B) = left (M, K) · right (K, B), or with `transpose`, left (K, M)ᵀ · right."""
    (height, width), depth = out.shape, len(right)
    assert left.shape == ((depth, height) if transpose else (height, depth))
    assert right.shape[1] == width and width % LANES == 0
    if height * width * depth > LARGEST_TILED:
        blas_product((out, left, right, height, width, depth, int(transpose), 0, 0))
        return
    row_stride, depth_stride = (1, height) if transpose else (depth, 1)
    column = 0
    while column < width:
        row, wide = 0, column + _WIDTH <= width
        while row < height:
            tile = out, left, right, row, column, depth, width, row_stride, depth_stride
            if row + _HEIGHT <= height:
                _block(tile) if wide else _narrow_block(tile)
                row += _HEIGHT
            else:
                _row(tile) if wide else _narrow_row(tile)
                row += 1
        column += _WIDTH if wide else LANES


@subroutine
def add_outer_products(out: Matrix, left: Matrix, right: Matrix) -> None:
    """out (M, N) += left (M, B) · right (N, B)ᵀ"""
    (height, width), depth = out.shape, left.shape[1]
    assert len(left) == height and right.shape == (width, depth) and depth % LANES == 0
    if height * width * depth > LARGEST_TILED:
        blas_product((out, left, right, height, width, depth, 0, 1, 1))
        return
    row = 0
    while row < height:
        tall = row + _DOT_HEIGHT <= height
        for column in range(0, width, 4):
            tile = out, left, right, row, column, depth, width
            _dot_block(tile) if tall else _dot_row(tile)
        row += _DOT_HEIGHT if tall else 1
