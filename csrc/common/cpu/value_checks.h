// Checks that read the values of CPU tensors.
#pragma once

#include "common/cell.h"
#include "common/checks.h"
#include "common/cpu/simd.h"
#include "common/cpu/threads.h"
#include "common/refusals.h"

namespace torchff::TORCHFF_ISA {

inline void check_offsets(const Batch& batch) {
  for (int64_t index = 0; batch.offsets && index <= batch.systems; ++index) {
    if (!batch.offset_is_valid(index)) refuse_offset(batch.atoms, batch.offsets[index], index);
  }
}

// The offsets, and that the coordinates are finite.
template <class T>
TORCHFF_OUTLINE void check_atoms(const System<T>& system) {
  check_offsets(system);
  using N = Pack<T, 4 * kNativeLanes<T>>;
  for_ranges(3 * system.atoms, 8 * kAtomsPerTask, [&](Range range) {
    N poison(0);  // zero times anything but a finite number is NaN
    int64_t i = range.begin;
    for (; i + N::kLanes <= range.end; i += N::kLanes) poison += N::load(system.coords + i) * N(0);
    for (i = sum(poison) == 0 ? i : range.begin; i < range.end; ++i) {
      if (std::isfinite(system.coords[i])) continue;
      refuse_coordinate(system.coords[i], i / 3, system.frames, system.frame_atoms);
    }
  });
}

template <class T>
TORCHFF_OUTLINE Mat3<double> checked_box(const T* values, int axes = kAllAxes) {
  const Mat3<double> box = load_box(values, axes);
  if (values && !is_regular<T>(box, axes)) refuse_box(values);
  return box;
}

// Shifts count the box's own vectors.
template <class T>
Cell<double> checked_shift_cell(const T* values) {
  const Mat3<double> box = load_box(values, kAllAxes);
  if (!is_finite(box)) refuse_box(values);
  return periodic_rows(box, kAllAxes);
}

TORCHFF_OUTLINE void check_indices(std::string_view name, const int64_t* indices, int64_t count,
                                   int width, int64_t limit) {
  for (int64_t i = 0; i < count * width; ++i) {
    if (uint64_t(indices[i]) >= uint64_t(limit)) refuse_index(name, limit, indices[i], i / width);
  }
}

}  // namespace torchff::TORCHFF_ISA
