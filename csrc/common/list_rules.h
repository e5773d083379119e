// What a neighbor list must hold, and for how long, on any device.
#pragma once

#include "common/cell.h"
#include "common/refusals.h"

namespace torchff::TORCHFF_ISA {

struct Slot {
  int32_t atom;        // -1 if empty
  Vec3<int32_t> wrap;  // lattice vectors that bring the atom into the cell
};

// An exclusion removes a pair's nearest image. While the cutoff is within half the shortest lattice
// vector, no other image can count, so removing them all is the same and survives any motion.
enum class Excluded : int32_t { kNothing, kAllImages, kNearestImage };

TORCHFF_INLINE Excluded exclusion_rule(bool any, const Cell<double>& cell, double cutoff) {
  if (!any) return Excluded::kNothing;
  return 2 * cutoff <= cell.shortest ? Excluded::kAllImages : Excluded::kNearestImage;
}

// Which image is nearest can change with any move, so there a skin would be of no use.
TORCHFF_INLINE double list_radius(Excluded excluded, double cutoff, double skin) {
  return excluded == Excluded::kNearestImage ? cutoff : cutoff + skin;
}

// In a reduced basis, no nearest image is more steps than this from the brick.
inline constexpr int kMostStepsToNearest = 4;

// The shift to the nearest image of the vector between two atoms, the same for either order.
template <class T>
TORCHFF_SHARED Vec3<int32_t> nearest_shift(const T* coords, const Cell<double>& cell, int64_t from,
                                           int64_t to) {
  const bool flipped = from < to;
  Vec3<double> d = Vec3<double>::load(coords + 3 * to) - Vec3<double>::load(coords + 3 * from);
  if (flipped) d = -d;
  const auto shift = (cell.to_nearest_image(d) * cell.transform).template as<int32_t>();
  return flipped ? -shift : shift;
}

// About how many images of the cell come within `radius` of an atom.
TORCHFF_INLINE double image_count(const Cell<double>& cell, double radius) {
  double images = 1;
  for (int axis = 0; axis < cell.rank; ++axis)
    images *= 1 + 2 * radius * norm(transpose(cell.inverse)[axis]);
  return images;
}

// False for a search that would be too large even if the atoms were spread evenly.
TORCHFF_INLINE bool is_searchable(const Cell<double>& cell, int64_t atoms, double radius) {
  const double volume = abs(determinant(completed(cell.basis, cell.rank)));
  const double pairs = cell.rank < 3 ? 0 : square(atoms * radius) * radius * 2 * kPi / 3 / volume;
  return image_count(cell, radius) <= kMostImages && pairs <= kMostPairs;
}

// How far two atoms may together have moved. A change of box strains every distance, and what is
// left of an atom's motion is its own.
struct Leeway {
  double distance;  // negative if the list cannot serve at all
  bool strained;
  Mat3<double> strain;

  TORCHFF_INLINE Vec3<double> move(const Vec3<double>& origin, const Vec3<double>& now) const {
    return strained ? now - origin - origin * strain : now - origin;
  }
  TORCHFF_INLINE double squared_move(const Vec3<double>& origin, const Vec3<double>& now) const {
    return squared_norm(move(origin, now));
  }
};

// What a list was built for.
struct ListScope {
  int64_t atoms;
  Excluded excluded;
  int32_t periodic;
  double radius;
  Mat3<double> box;

  TORCHFF_SHARED Leeway leeway(int64_t atoms_now, bool periodic_now, const Mat3<double>& box_now,
                               double cutoff) const {
    if (atoms_now != atoms || periodic_now != bool(periodic)) return {-1, false, {}};
    if (radius == kInfinity) return {kInfinity, false, {}};
    if (periodic && excluded == Excluded::kAllImages &&
        2 * cutoff > reduce_cell(box_now, kAllAxes).shortest) {
      return {-1, false, {}};
    }
    const Mat3<double> strain = periodic ? inverse(box) * (box_now - box) : Mat3<double>{};
    const double stretch =
        sqrt(squared_norm(strain[0]) + squared_norm(strain[1]) + squared_norm(strain[2]));
    const double skin =
        excluded == Excluded::kNearestImage && cutoff <= radius ? 0 : radius - cutoff;
    return {skin - radius * stretch, stretch > 0, strain};
  }
};

}  // namespace torchff::TORCHFF_ISA
