// Sort keys along a Hilbert curve, which keeps any run of consecutive atoms compact.
#pragma once

#include "common/cuda/tile_list.h"

namespace torchff::TORCHFF_ISA {

// The place of a cell along the curve through a cube of 2^bits cells, by Skilling's method.
TORCHFF_DEVICE uint64_t hilbert_index(Vec3<uint32_t> cell, int bits) {
  // From the coarsest level down, undo the reflection or exchange that each octant applies.
  for (int level = bits - 1; level > 0; --level) {
    const uint32_t finer = (1u << level) - 1;
    TORCHFF_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      if (cell[axis] >> level & 1) {
        cell.x ^= finer;
      } else {
        const uint32_t differing = (cell.x ^ cell[axis]) & finer;
        cell.x ^= differing, cell[axis] ^= differing;
      }
    }
  }
  uint64_t index = 0;
  for (int level = bits - 1; level >= 0; --level) {
    index = index << 3 | (cell.x >> level & 1) << 2 | (cell.y >> level & 1) << 1 |
            (cell.z >> level & 1);
  }
  // That is a Gray code.
  for (int distance = 1; distance < 64; distance *= 2) index ^= index >> distance;
  return index;
}

// A key begins with the system's number. It ends with the atom's, which makes it distinct.
struct KeyFormat {
  int atom_bits = 1, axis_bits;

  explicit KeyFormat(const Batch& batch) {
    int system_bits = 0;
    while (int64_t(1) << system_bits < batch.systems) ++system_bits;
    while (int64_t(1) << atom_bits < batch.atoms) ++atom_bits;
    axis_bits = std::min(16, (64 - system_bits - atom_bits) / 3);
  }

  TORCHFF_DEVICE int32_t atom_of(uint64_t key) const {
    return int32_t(key & ((1u << atom_bits) - 1));
  }

  // A periodic edge spans a power of two of cells, so that the curve stays inside the brick. An
  // open axis wraps around after many radii, so that no bounds are needed and outliers cost
  // nothing.
  TORCHFF_DEVICE uint64_t key(const TileSystem& own, uint64_t system, const Vec3<float>& point,
                              int64_t atom) const {
    constexpr float kCellsPerRadius = 16;
    Vec3<uint32_t> cell;
    TORCHFF_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      float place = fmodf(floorf(point[axis] * kCellsPerRadius), 65536);
      if (axis < own.brick.cell.rank) {
        const float edge = float(own.lattice[axis][axis]);
        const float cells =
            exp2f(fminf(fmaxf(rintf(log2f(edge * kCellsPerRadius)), 0), float(axis_bits)));
        place = fminf(fmaxf((point[axis] / edge + 0.5f) * cells, 0), cells - 1);
      }
      cell[axis] = uint32_t(int32_t(place)) & ((1u << axis_bits) - 1);
    }
    return (system << 3 * axis_bits | hilbert_index(cell, axis_bits)) << atom_bits | uint64_t(atom);
  }
};

}  // namespace torchff::TORCHFF_ISA
