// The arguments of a paired operator, whose formula reads many values of each atom.
//
// A formula declares kAtomValues and kRowValues. It is called with (r, first, second, row, d_r,
// d_first, d_second, d_row): the vector from a pair's first atom to its second, and arrays of the
// values of each atom and of the pair's row. It returns the energy and writes the derivatives.
// The drivers apply the cutoff, so beyond it a formula may return anything.
#pragma once

#include "common/listed_inputs.h"

namespace torchff::TORCHFF_ISA {

inline constexpr int kMostAtomValues = 21, kMostRowValues = 4, kMostPairedArrays = 6;

// A formula with `kWrittenValues` has derivatives for only that many of an atom's first values.
template <class Formula, class = void>
inline constexpr int kWrittenValues = Formula::kAtomValues;
template <class Formula>
inline constexpr int kWrittenValues<Formula, std::void_t<decltype(Formula::kWrittenValues)>> =
    Formula::kWrittenValues;

// For a loop in a formula: a GPU keeps arrays in registers only if it is unrolled, and the CPU's
// code would grow for nothing.
#ifdef __CUDACC__
#define TORCHFF_UNROLL_ON_GPU TORCHFF_UNROLL
#else
#define TORCHFF_UNROLL_ON_GPU _Pragma("GCC unroll 1")
#endif

// An argument fills `width` of a formula's values, from `first` on. A width of zero stands for a
// vector, which fills one. Values that no argument fills are zero.
struct Values {
  const char* name;
  int first, width = 0;
  bool per_row = false;
};

inline Values of_rows(const char* name, int first, int width = 0) {
  return {name, first, width, true};
}

// The length of an argument's last axis, which must be one of `widths`. Zero if it is None.
inline int checked_width(const Call& call, const char* name, std::initializer_list<int> widths) {
  if (!call.has(name)) return 0;
  const auto sizes = call.tensor(name).sizes();
  std::string choices;
  for (const int width : widths) {
    if (sizes.size() > 1 && sizes[sizes.size() - 1] == width) return width;
    const bool last = width == widths.end()[-1];
    choices += (choices.empty() ? "" : last ? " or " : ", ") + std::to_string(width);
  }
  refuse(name, " must have shape (N, K) with K = ", choices, ", got ", shape_text(sizes));
}

// One of a formula's values, for all atoms or rows.
template <class S>
struct Column {
  Reals<S> values;
  Real<S>* gradient;  // null if not wanted
  int stride;         // zero if no argument fills it

  TORCHFF_INLINE S operator[](int64_t index) const {
    return stride ? values[index * stride] : S(0);
  }
};

template <class S>
struct PairedInputs {
  using T = Real<S>;

  struct Array {
    T* gradient;
    int64_t size;
    int first, width;  // among the atom's columns, unless the width is zero
  };

  System<T> system;
  Reals<S> box;
  const int64_t *pairs, *shifts;
  int64_t frame_rows, count;  // in the table, and over all the frames
  T cutoff2;
  T* d_box;
  // The coordinates come first in both.
  Column<S> of_atom[3 + kMostAtomValues]{};
  Array arrays[1 + kMostPairedArrays]{};
  Column<S> of_row[kMostRowValues]{};

  PairedInputs(const Call& call, Results& results, std::initializer_list<Values> declared)
      : system(checked_system<T>(call)),
        box(results.reals<S>("box")),
        pairs(checked<int64_t>(call, "pairs", {kAny, 2})),
        frame_rows(length_of(call, "pairs")),
        count(system.frames * frame_rows),
        cutoff2(T(square(call.has("cutoff") ? positive_number(call, "cutoff") : kInfinity))),
        d_box(results.gradient<T>("box")) {
    shifts = checked_by_frame<int64_t>(call, "shifts", {frame_rows, 3});
    if (!system.box) shifts = nullptr;
    if (system.systems == 0 && count > 0) refuse("pairs must be empty, like the batch");
    if (declared.size() > kMostPairedArrays) throw std::logic_error("too many paired arguments");
    Array* array = arrays;
    *array++ = bind(call, results, {"coords", -3, 3});
    for (const Values& values : declared) {
      if (call.has(values.name)) *array++ = bind(call, results, values);
    }
  }

 private:
  Array bind(const Call& call, Results& results, const Values& given) {
    const int64_t length = given.per_row ? frame_rows : system.frame_atoms;
    if (given.width) checked_by_frame<T>(call, given.name, {length, given.width});
    if (!given.width) checked_by_frame<T>(call, given.name, {length});
    const int width = std::max(given.width, 1), first = given.first + (given.per_row ? 0 : 3);
    const Reals<S> values = results.reals<S>(given.name);
    T* gradient = results.gradient<T>(given.name);
    Column<S>* columns = (given.per_row ? of_row : of_atom) + first;
    for (int k = 0; k < width; ++k)
      columns[k] = Column<S>{values.from(k), advanced(gradient, k), width};
    return {gradient, system.frames * length * width, first, given.per_row ? 0 : width};
  }
};

// Each device's paired driver defines this. It sums a formula over the rows of `pairs`, within the
// call's `cutoff` if it has one.
template <class S, class Formula>
void run_pairs(const Call& call, Results& results, const Formula& formula,
               std::initializer_list<Values> values);

template <class T, class Formula>
void paired(const Call& call, Results& results, const Formula& formula,
            std::initializer_list<Values> values) {
  static_assert(Formula::kAtomValues <= kMostAtomValues && Formula::kRowValues <= kMostRowValues);
  with_number<T>(results,
                 [&](auto number) { run_pairs<decltype(number)>(call, results, formula, values); });
}

}  // namespace torchff::TORCHFF_ISA
