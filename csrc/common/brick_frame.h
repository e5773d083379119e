// A rectangular brick that tiles space under the lattice, whatever the cell's shape.
#pragma once

#include "common/cell.h"

namespace torchff::TORCHFF_ISA {

// The brick is centered on the origin, so that a molecule there stays whole in a vast cell.
struct BrickFrame {
  Cell<double> cell;
  Mat3<double> rotation;
  Mat3<double> lattice;  // in the brick's frame, where it is lower triangular

  static TORCHFF_SHARED BrickFrame of(const Cell<double>& reduced) {
    Mat3<double> rows = completed(reduced.basis, reduced.rank);
    for (int row = 0; row < 3; ++row) {
      for (int earlier = 0; earlier < row; ++earlier)
        rows[row] -= rows[earlier] * dot(rows[row], rows[earlier]);
      rows[row] = rows[row] * (1 / norm(rows[row]));
    }
    return {reduced, transpose(rows), reduced.basis * transpose(rows)};
  }

  // Returns the place in the brick, and writes how many of each of the box's vectors were added.
  TORCHFF_INLINE Vec3<double> wrap(const Vec3<double>& original, Vec3<double>& steps) const {
    Vec3<double> position = original * rotation;
    steps = {};
    TORCHFF_UNROLL
    for (int axis = 2; axis >= 0; --axis) {
      if (axis >= cell.rank) continue;
      const double count = -rint(position[axis] / lattice[axis][axis]);
      position += lattice[axis] * count;
      steps += cell.transform[axis] * count;
    }
    return position;
  }
};

}  // namespace torchff::TORCHFF_ISA
