// Where atoms and waves lie on a mesh.
#pragma once

#include "common/refusals.h"
#include "common/source.h"
#include "common/spline.h"

namespace torchff::TORCHFF_ISA {

struct MeshShape {
  Vec3<int64_t> mesh;
  int order;
  bool amoeba;  // the mesh starts at the middle of the cell, and its waves are fitted

  // What undoes the splines' damping of a wave's power.
  TORCHFF_INLINE double wave_factor(const Spline<double>& spline, int axis, int64_t wave) const {
    return inverse_squared_modulus(spline, order, wave, mesh[axis]) *
           (amoeba ? least_squares_factor(order, wave, mesh[axis]) : 1);
  }

  // Whether a wave's opposite may have another length or factor along this axis. Only the mean of
  // the two keeps the potential real.
  TORCHFF_INLINE bool is_edge(int axis, int64_t wave) const {
    const int64_t excess = 2 * wave - mesh[axis];
    return excess == 0 || (amoeba && excess * excess == 1);
  }
};

template <class S>
struct alignas(16) MeshAtom {
  using Wide = Like<S, double>;

  Vec3<S> fraction;
  S charge;
  Vec3<int32_t> cell;
  int32_t atom;

  // `turns` is the position in units of the lattice vectors, and must be near enough.
  static TORCHFF_INLINE MeshAtom at(const Vec3<Wide>& turns, const MeshShape& shape,
                                    const S& charge, int64_t index) {
    const Vec3<int64_t>& mesh = shape.mesh;
    MeshAtom atom{{}, charge, {}, int32_t(index)};
    TORCHFF_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const Wide own = turns[axis] + (shape.amoeba ? 0.5 : 0);
      const Wide scaled = (own - std::floor(value_of(own))) * double(mesh[axis]);
      atom.cell[axis] = std::min(int32_t(value_of(scaled)), int32_t(mesh[axis] - 1));
      atom.fraction[axis] = S(scaled - atom.cell[axis]);
    }
    return atom;
  }

  // A bare charge comes with the atom, since the sources are in another order.
  template <int kRank>
  TORCHFF_INLINE Source<S, kRank> source(const Reals<S>& sources) const {
    if constexpr (kRank == 0) {
      return {charge, {}, {}};
    } else {
      return Source<S, kRank>::load(sources, atom);
    }
  }
};

// False for NaN too.
TORCHFF_INLINE bool is_near_enough(const Vec3<double>& turns) {
  return squared_norm(turns) < kMostCells * kMostCells;
}

// The points that a lattice vector needs for a given spacing. It needs more if it leans more than
// in a reduced cell, since a wave's aliases then lie closer to it.
TORCHFF_INLINE double points_needed(const Mat3<double>& box, int axis, double spacing, int order) {
  constexpr double kReducedSlant = 1.5;
  const double edge = norm(box[axis]);
  const double slant = edge * norm(transpose(inverse(box))[axis]) / kReducedSlant;
  return edge / spacing * (slant > 1 ? std::pow(slant, 1.0 / (order - 1)) : 1);
}

// Turns a gradient along the mesh's axes into a Cartesian one.
template <class N>
TORCHFF_INLINE Mat3<N> mesh_to_cartesian(const Mat3<N>& inverse_box, const Vec3<int64_t>& mesh) {
  Mat3<N> matrix = transpose(inverse_box);
  TORCHFF_UNROLL
  for (int axis = 0; axis < 3; ++axis) matrix[axis] = matrix[axis] * double(mesh[axis]);
  return matrix;
}

// A wave at the Nyquist frequency is both +m and −m along that axis. In a skewed cell, or under
// shear, they differ.
TORCHFF_INLINE int signed_wave(int64_t index, int64_t size, bool flip_nyquist) {
  return int(2 * index < size + flip_nyquist ? index : index - size);
}

TORCHFF_INLINE int64_t opposite_wave(int64_t index, int64_t size) {
  return index == 0 ? 0 : size - index;
}

// The real FFT omits the conjugates along the last axis.
TORCHFF_INLINE int wave_multiplicity(int64_t index, int64_t size) {
  return index == 0 || 2 * index == size ? 1 : 2;
}

// A strain carries the atoms along, and the box's own gradient holds them still. So `strain` is the
// derivative through the wave vectors, less that for the sources' own strain. `per_volume` is the
// energy that goes as 1/V.
template <class N>
TORCHFF_INLINE Mat3<double> mesh_box_gradient(const Mat3<N>& inverse_box, const Mat3<N>& strain,
                                              const N& per_volume) {
  return result_of(transpose(inverse_box) * (strain - Mat3<N>::identity() * per_volume));
}

}  // namespace torchff::TORCHFF_ISA
