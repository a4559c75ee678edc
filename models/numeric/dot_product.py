"""The SIMD dot product of short float32 rows."""

import numpy as np

from .arrays import Float32Array
from .jit import inline_kernel
from .simd import VECTOR_WIDTH, load_vector, mask_range, reduce_sum


@inline_kernel
def compute_dot_product(first: Float32Array, second: Float32Array, start: int, stop: int) -> float:
    """Return `first[start:stop] @ second[start:stop]`, for contiguous rows."""
    product = np.float32(0)
    for offset in range(0, stop, VECTOR_WIDTH):
        values = load_vector(first, offset)
        if start or stop < len(first):  # the compiler removes the mask for whole rows
            values = mask_range(values, start - offset, stop - offset)
        product += reduce_sum(values * load_vector(second, offset))
    return product
