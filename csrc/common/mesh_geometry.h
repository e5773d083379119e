// Where atoms and waves lie on a mesh.
#pragma once

#include "common/dual.h"
#include "common/refusals.h"

namespace torchff::TORCHFF_ISA {

template <class S>
struct alignas(16) MeshAtom {
  using Wide = Like<S, double>;

  Vec3<S> fraction;
  S source;
  Vec3<int32_t> cell;
  int32_t atom;

  // `turns` is the position in units of the lattice vectors, and must be near enough.
  static TORCHFF_INLINE MeshAtom at(const Vec3<Wide>& turns, const Vec3<int64_t>& mesh,
                                    const S& source, int64_t index) {
    MeshAtom atom{{}, source, {}, int32_t(index)};
    TORCHFF_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const Wide scaled = (turns[axis] - std::floor(value_of(turns[axis]))) * double(mesh[axis]);
      atom.cell[axis] = std::min(int32_t(value_of(scaled)), int32_t(mesh[axis] - 1));
      atom.fraction[axis] = S(scaled - atom.cell[axis]);
    }
    return atom;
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
// shear, they differ, and only their mean keeps the potential real.
TORCHFF_INLINE int signed_wave(int64_t index, int64_t size, bool flip_nyquist) {
  return int(2 * index < size + flip_nyquist ? index : index - size);
}

// The real FFT omits the conjugates along the last axis.
TORCHFF_INLINE int wave_multiplicity(int64_t index, int64_t size) {
  return index == 0 || 2 * index == size ? 1 : 2;
}

// A strain carries the atoms along, and the box's own gradient holds them still. So `strain` is the
// derivative through the wave vectors, less Σ x ⊗ gradient. `per_volume` is the energy that goes as
// 1/V.
template <class N>
TORCHFF_INLINE Mat3<double> mesh_box_gradient(const Mat3<N>& inverse_box, const Mat3<N>& strain,
                                              const N& per_volume) {
  return result_of(transpose(inverse_box) * (strain - Mat3<N>::identity() * per_volume));
}

}  // namespace torchff::TORCHFF_ISA
