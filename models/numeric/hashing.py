"""Counter-based random numbers for kernels, which need no generator state to store or share."""

import numpy as np

from .jit import kernel


@kernel
def hash_to_uniform(seed: int, counter: int) -> float:
    """Hash `seed` and `counter` to a uniformly distributed number in [-1, 1)."""
    bits = ((np.uint64(seed) << np.uint64(32)) + np.uint64(counter)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
    return float(bits >> np.uint64(40)) / (1 << 23) - 1
