// Wraps atoms into a rectangular brick that tiles space under the lattice, whatever the cell's
// shape.
#pragma once

#include "common/cpu/value_checks.h"

namespace torchff::TORCHFF_ISA {

// An atom in the brick's frame.
struct Point {
  Vec3<double> position;
  int32_t atom;
};

struct Bounds {
  Vec3<double> low{kInfinity, kInfinity, kInfinity}, high{-kInfinity, -kInfinity, -kInfinity};

  void add(const Vec3<double>& from, const Vec3<double>& to) {
    low = {std::min(low.x, from.x), std::min(low.y, from.y), std::min(low.z, from.z)};
    high = {std::max(high.x, to.x), std::max(high.y, to.y), std::max(high.z, to.z)};
  }
};

// The brick is centered on the origin, so that a molecule there stays whole in a vast cell.
struct Brick {
  Cell<double> cell;
  Mat3<double> lattice;  // in the brick's frame, where it is lower triangular
  Buffer<Point> points;
  Buffer<Vec3<int32_t>> wraps;  // for each atom, the box's vectors that were added to it
  Bounds bounds;

  template <class T>
  Brick(const System<T>& system, const Cell<double>& reduced)
      : cell(reduced), points(system.atoms), wraps(system.atoms) {
    const Mat3<double> rotation = transpose(orthonormal(completed(cell.basis, cell.rank)));
    lattice = cell.basis * rotation;
    const auto parts = map_ranges(system.atoms, kAtomsPerTask, [&](Range atoms) {
      Bounds own;
      for (int64_t atom = atoms.begin; atom < atoms.end; ++atom) {
        const Vec3<double> position =
            wrap(Vec3<double>::load(system.coords + 3 * atom) * rotation, atom);
        points[atom] = {position, int32_t(atom)};
        own.add(position, position);
      }
      return own;
    });
    for (const Bounds& part : parts) bounds.add(part.low, part.high);
  }

  // How far from the origin the atoms reach.
  double reach() const {
    double most = 0;
    for (int axis = 0; axis < 3; ++axis)
      most = std::max({most, -bounds.low[axis], bounds.high[axis]});
    return most;
  }

 private:
  static Mat3<double> orthonormal(Mat3<double> rows) {
    for (int row = 0; row < 3; ++row) {
      for (int earlier = 0; earlier < row; ++earlier)
        rows[row] -= rows[earlier] * dot(rows[row], rows[earlier]);
      rows[row] = rows[row] * (1 / norm(rows[row]));
    }
    return rows;
  }

  Vec3<double> wrap(Vec3<double> position, int64_t atom) {
    Vec3<double> steps{};
    TORCHFF_UNROLL
    for (int axis = 2; axis >= 0; --axis) {
      if (axis >= cell.rank) continue;
      const double count = -rint(position[axis] / lattice[axis][axis]);
      position += lattice[axis] * count;
      steps += cell.transform[axis] * count;
    }
    constexpr double kMostCells = 1e8;
    if (!(norm(steps) < kMostCells)) {
      refuse("coords must be within ", kMostCells, " cells of the origin, got atom ", atom, " at ",
             norm(steps));
    }
    wraps[atom] = steps.as<int32_t>();
    return position;
  }
};

}  // namespace torchff::TORCHFF_ISA
