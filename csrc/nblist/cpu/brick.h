// All the atoms, wrapped into the brick.
#pragma once

#include "common/brick_frame.h"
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

struct Brick : BrickFrame {
  Buffer<Point> points;
  Buffer<Vec3<int32_t>> wraps;  // for each atom, the box's vectors that were added to it
  Bounds bounds;

  template <class T>
  Brick(const System<T>& system, const Cell<double>& reduced)
      : BrickFrame(of(reduced)), points(system.atoms), wraps(system.atoms) {
    const auto parts = map_ranges(system.atoms, kAtomsPerTask, [&](Range atoms) {
      Bounds own;
      for (int64_t atom = atoms.begin; atom < atoms.end; ++atom) {
        Vec3<double> steps;
        const Vec3<double> position = wrap(Vec3<double>::load(system.coords + 3 * atom), steps);
        if (!(norm(steps) < kMostCells)) refuse_far_atom(atom, norm(steps));
        wraps[atom] = steps.as<int32_t>();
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
};

}  // namespace torchff::TORCHFF_ISA
