// A periodic cell of any shape, and the nearest image in it.
#pragma once

#include "common/vec3.h"

namespace torchff::TORCHFF_ISA {

// The lattice in a basis of shortest vectors. Only the first `rank` rows are periodic; the other
// rows of `basis` and `transform`, and the matching columns of `inverse`, are zero.
template <class T>
struct Cell {
  int rank = 0;
  Mat3<T> basis{}, inverse{};
  Mat3<T> transform{};  // whole numbers: basis = transform * box
  T shortest = T(kInfinity);
  bool orthogonal = true;

  template <class To>
  TORCHFF_INLINE Cell<To> as() const {
    return {rank,
            basis.template as<To>(),
            inverse.template as<To>(),
            transform.template as<To>(),
            To(shortest),
            orthogonal};
  }

  // Moves `d` to its shortest image, and returns how many of each basis vector that added.
  template <class N>
  TORCHFF_INLINE Vec3<N> to_nearest_image(Vec3<N>& d) const {
    const Vec3<N> fraction = d * inverse;
    Vec3<N> steps{-rint(fraction.x), -rint(fraction.y), -rint(fraction.z)};
    d += steps * basis;
    // Rounding can miss in a skewed cell, but not within half the shortest lattice vector.
    if (!orthogonal && any(squared_norm(d) > N(square(shortest) / 4))) descend(d, steps);
    return steps;
  }

 private:
  // In a reduced basis, a vector that none of the 26 single steps shortens is the shortest.
  template <class N>
  TORCHFF_SHARED void descend(Vec3<N>& d, Vec3<N>& steps) const {
    constexpr int kMostSweeps = 8;  // two suffice, unless rounding lets a tie flip back and forth
    bool moved = true;
    for (int sweep = 0; moved && sweep < kMostSweeps; ++sweep) {
      moved = false;
      for (int code = 0; code < 13; ++code) {
        const Vec3<T> step{T(code / 9 - 1), T(code / 3 % 3 - 1), T(code % 3 - 1)};
        const Vec3<T> offset = step * basis;
        const N along = dot(d, offset.template as<N>());
        const auto shorter = abs(along) > N(squared_norm(offset) / 2);
        if (!any(shorter)) continue;
        const N sign = keep(shorter, select(along > N(0), N(-1), N(1)));
        d += offset.template as<N>() * sign;
        steps += step.template as<N>() * sign;
        moved = true;
      }
    }
  }
};

// Fills the rows from `rank` on with unit vectors normal to all the earlier rows.
TORCHFF_INLINE Mat3<double> completed(Mat3<double> basis, int rank) {
  if (rank == 0) return Mat3<double>::identity();
  if (rank == 1) {
    const bool mostly_x = abs(basis[0].x) > norm(basis[0]) / 2;
    basis[1] = cross(basis[0], Mat3<double>::identity()[mostly_x ? 1 : 0]);
  }
  if (rank <= 2) basis[2] = cross(basis[0], basis[1]);
  for (int row = rank; row < 3; ++row) basis[row] = basis[row] * (1 / norm(basis[row]));
  return basis;
}

// Shortens one row by whole multiples of the others, if it can.
TORCHFF_INLINE bool shorten_row(Cell<double>& cell, int row) {
  const int a = (row + 1) % 3, b = (row + 2) % 3;
  bool shortened = false;
  const auto attempt = [&](double of_a, double of_b) {
    const Vec3<double> trial = cell.basis[row] + cell.basis[a] * of_a + cell.basis[b] * of_b;
    if (!(squared_norm(trial) < squared_norm(cell.basis[row]) * (1 - 1e-12))) return;
    cell.basis[row] = trial;
    cell.transform[row] += cell.transform[a] * of_a + cell.transform[b] * of_b;
    shortened = true;
  };
  const auto multiple = [&](int other) {
    const Vec3<double> vector = cell.basis[other];
    return -rint(dot(cell.basis[row], vector) * inverse_or_zero(squared_norm(vector)));
  };
  attempt(multiple(a), 0);
  attempt(0, multiple(b));
  for (int signs = 0; signs < 4; ++signs) attempt(signs & 1 ? 1 : -1, signs & 2 ? 1 : -1);
  return shortened;
}

inline constexpr int kAllAxes = 0b111;

TORCHFF_INLINE bool is_orthogonal(const Mat3<double>& rows) {
  return dot(rows[0], rows[1]) == 0 && dot(rows[1], rows[2]) == 0 && dot(rows[0], rows[2]) == 0;
}

// Zero if there is none. Rows outside `axes` may hold anything, and come back as zeros.
template <class T>
TORCHFF_INLINE Mat3<double> load_box(const T* values, int axes) {
  Mat3<double> box{};
  for (int row = 0; values && row < 3; ++row) {
    if (axes >> row & 1) box[row] = Vec3<double>::load(values + 3 * row);
  }
  return box;
}

// Enough for a box that is only multiplied by shifts: a slab's open axis may hold zeros.
TORCHFF_INLINE bool is_finite(const Mat3<double>& box) {
  return squared_norm(box[0] * 0 + box[1] * 0 + box[2] * 0) == 0;
}

// The rows of `box` whose bits are set in `axes`, packed at the top, not yet reduced.
TORCHFF_INLINE Cell<double> periodic_rows(const Mat3<double>& box, int axes) {
  Cell<double> cell;
  for (int axis = 0; axis < 3; ++axis) {
    if (!(axes >> axis & 1)) continue;
    cell.basis[cell.rank] = box[axis];
    cell.transform[cell.rank++][axis] = 1;
  }
  return cell;
}

// Whether the periodic vectors are finite and independent, to the precision that they came in.
template <class T>
TORCHFF_INLINE bool is_regular(const Mat3<double>& box, int axes) {
  const Cell<double> cell = periodic_rows(box, axes);
  const Mat3<double> basis = completed(cell.basis, cell.rank);
  const double largest = norm(basis[0]) * norm(basis[1]) * norm(basis[2]);
  return largest < kInfinity && abs(determinant(basis)) > largest * (kIsSingle<T> ? 1e-6 : 1e-9);
}

// The box must be regular.
TORCHFF_SHARED inline Cell<double> reduce_cell(const Mat3<double>& box, int axes) {
  Cell<double> cell = periodic_rows(box, axes);
  for (bool shortened = !is_orthogonal(cell.basis); shortened;) {
    shortened = false;
    for (int row = 0; row < cell.rank; ++row) shortened |= shorten_row(cell, row);
  }
  Mat3<double> dual = transpose(inverse(completed(cell.basis, cell.rank)));
  for (int row = 0; row < 3; ++row) {
    if (row >= cell.rank) dual[row] = {};
    if (row < cell.rank && norm(cell.basis[row]) < cell.shortest) {
      cell.shortest = norm(cell.basis[row]);
    }
  }
  cell.orthogonal = is_orthogonal(cell.basis);
  cell.inverse = transpose(dual);
  return cell;
}

}  // namespace torchff::TORCHFF_ISA
