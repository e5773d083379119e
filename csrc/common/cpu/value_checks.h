// Checks that read the values of CPU tensors.
#pragma once

#include "common/cell.h"
#include "common/checks.h"
#include "common/cpu/simd.h"
#include "common/cpu/threads.h"

namespace torchff::TORCHFF_ISA {

template <class T>
void check_finite_coords(const System<T>& system) {
  using N = Pack<T, 4 * kNativeLanes<T>>;
  for_ranges(3 * system.atoms, 64 * kAtomsPerTask, [&](Range range) {
    N poison(0);  // zero times anything but a finite number is NaN
    int64_t i = range.begin;
    for (; i + N::kLanes <= range.end; i += N::kLanes) poison += N::load(system.coords + i) * N(0);
    for (i = sum(poison) == 0 ? i : range.begin; i < range.end; ++i) {
      if (std::isfinite(system.coords[i])) continue;
      refuse("coords must be finite, got ", system.coords[i], " for atom ", i / 3);
    }
  });
}

// Zero if there is none. Rows outside `axes` may hold anything, and come back as zeros.
template <class T>
Mat3<double> checked_box(const T* values, int axes = kAllAxes) {
  Mat3<double> box{};
  if (!values) return box;
  for (int row = 0; row < 3; ++row) {
    if (axes >> row & 1) box[row] = Vec3<double>::load(values + 3 * row);
  }
  if (!is_regular<T>(box, axes)) {
    std::ostringstream text;
    for (int i = 0; i < 9; ++i) text << (i == 0 ? "[[" : i % 3 ? ", " : "], [") << values[i];
    refuse("box must hold finite, independent lattice vectors, got the singular ", text.str(),
           "]]");
  }
  return box;
}

// Shifts count the box's own vectors, and need no inverse: a slab's open axis may hold zeros.
template <class T>
Cell<double> checked_shift_cell(const T* values) {
  const auto is_finite = [](T value) { return std::isfinite(value); };
  if (!std::all_of(values, values + 9, is_finite)) checked_box(values);
  return periodic_rows(Mat3<double>::load(values), kAllAxes);
}

[[noreturn]] inline void refuse_index(std::string_view name, int64_t limit, int64_t index,
                                      int64_t row) {
  refuse(name, " must hold indices from 0 to ", limit - 1, ", got ", index, " in row ", row);
}

inline void check_indices(std::string_view name, const int64_t* indices, int64_t count, int width,
                          int64_t limit) {
  for (int64_t i = 0; i < count * width; ++i) {
    if (uint64_t(indices[i]) >= uint64_t(limit)) refuse_index(name, limit, indices[i], i / width);
  }
}

}  // namespace torchff::TORCHFF_ISA
