"""The device's kernel: harmonic bonds in NumPy, for one system in no box or a rectangular one."""

import numpy as np
from numpy import ndarray as Array

# The places of the operator's real arguments. Bit n of `wanted` asks for argument n's gradient.
COORDS, B0, K, BOX = 0, 2, 3, 4


def can_run(
    wanted: int, coords: Array, pairs: Array, b0: Array, k: Array, box: Array | None
) -> bool:
    """False for all that the kernel does not cover, and so for bad input too."""
    reals = {COORDS: coords, B0: b0, K: k} | ({} if box is None else {BOX: box})
    return bool(
        wanted & ~sum(1 << place for place in reals) == 0
        and all(each.dtype == np.float32 and np.isfinite(each).all() for each in reals.values())
        and coords.shape[1:] == (3,)
        and pairs.shape[1:] == (2,)
        and b0.shape == k.shape == pairs.shape[:1]
        and pairs.dtype == np.int64
        and ((pairs >= 0) & (pairs < len(coords))).all()
        and (box is None or np.array_equal(box != 0, np.eye(3)))
    )


def energy_and_gradients(
    wanted: int, coords: Array, pairs: Array, b0: Array, k: Array, box: Array | None
) -> list[Array]:
    """The sum of ½·k·(r − b0)², and then the wanted gradients in the order of the arguments."""
    first, second = pairs.T
    vectors = coords[second] - coords[first]
    images = np.zeros_like(vectors)
    if box is not None:
        images = -np.rint(vectors / box.diagonal())
        vectors += images @ box
    lengths = np.linalg.norm(vectors, axis=1)
    stretches = lengths - b0
    # A bond of no length has no direction, and gets no force.
    d_vectors = vectors * (k * stretches / np.where(lengths > 0, lengths, 1))[:, None]
    d_coords = np.zeros_like(coords)
    np.add.at(d_coords, second, d_vectors)
    np.subtract.at(d_coords, first, d_vectors)
    d_k = stretches**2 / 2
    gradients = {COORDS: d_coords, B0: -k * stretches, K: d_k, BOX: images.T @ d_vectors}
    return [k @ d_k, *(each for place, each in gradients.items() if wanted >> place & 1)]
