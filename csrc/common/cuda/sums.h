// Sums that many threads add to, and the kernel that turns them into a call's results.
#pragma once

#include "common/cuda/faults.h"

namespace torchff::TORCHFF_ISA {

// A sum whose bits do not depend on the order of its terms. A first pass finds the largest term.
// The second splits each term on two grids scaled to that, 30 bits each, where additions are exact.
// Unlike a fixed point, this suits any units and float64.
struct ExactSum {
  double high, low;
  int exponent;

  TORCHFF_DEVICE void measure(double term) {
    atomicMax(&exponent, int(__double_as_longlong(term) >> 52 & 0x7FF));
  }

  TORCHFF_DEVICE void add(double term) {
    const double leading = rounded(term, exponent - 30);
    atomicAdd(&high, leading);
    atomicAdd(&low, rounded(term - leading, exponent - 60));
  }

 private:
  // To a multiple of the power of two with this biased exponent.
  static TORCHFF_DEVICE double rounded(double value, int step) {
    const long long exponent = std::min(std::max(step + 52, 1), 0x7FD);
    const double shifter = __longlong_as_double(exponent << 52 | 1ll << 51);
    return value + shifter - shifter;
  }
};

// The sums of a call begin with copies of its scalars, so that warps seldom meet at one address.
// The first is the energy, and the next nine are for the box. A driver that needs both parts of
// dual numbers has a second such run for their tangents.
inline constexpr int kScalars = 16, kCopies = 32, kScalarSums = kScalars * kCopies;
inline constexpr int kEnergy = 0, kBoxSums = 1;

template <class A>
struct Adder {
  A* values;
  ExactSum* exact;  // null unless the result must be reproducible
  bool measuring;

  TORCHFF_DEVICE void add(int64_t index, A term) const {
    if (term == 0) return;
    if (!exact) {
      atomicAdd(values + index, term);
    } else if (measuring) {
      exact[index].measure(term);
    } else {
      exact[index].add(term);
    }
  }

  // For reproducible sums, a term's `copy` must not depend on the order in which threads run.
  template <class S>
  TORCHFF_DEVICE void add_scalar(int scalar, int64_t copy, const S& term) const {
    TORCHFF_UNROLL
    for (int part = 0; part < kParts<S>; ++part) {
      add(part * kScalarSums + copy % kCopies * kScalars + scalar, part_of(term, part));
    }
  }

  // All lanes take part.
  template <class S>
  TORCHFF_DEVICE void add_over_warp(int scalar, int64_t copy, const S& term) const {
    const auto total = warp_sum(Like<S, A>(term));
    if (lane_index() == 0) add_scalar(scalar, copy, total);
  }

  template <class S>
  TORCHFF_DEVICE void add_box_over_warp(int64_t copy, const Mat3<S>& term) const {
    TORCHFF_UNROLL
    for (int i = 0; i < 9; ++i) add_over_warp(kBoxSums + i, copy, term[i / 3][i % 3]);
  }
};

template <class A>
__global__ void settle_sums(A* values, const ExactSum* exact, int64_t count) {
  TORCHFF_EACH_ITEM(i, count) values[i] += A(exact[i].high + exact[i].low);
}

// Adds to `values` what `launch(adder)` adds. It may be called twice, and must do the same each
// time.
template <class A, class Launch>
void accumulate(Work& work, A* values, int64_t count, const Launch& launch) {
  if (!wants_determinism()) return launch(Adder<A>{values, nullptr, false});
  ExactSum* exact = work.zeros<ExactSum>(count);
  launch(Adder<A>{values, exact, true});
  launch(Adder<A>{values, exact, false});
  work.over_items(settle_sums<A>, count, values, exact, count);
}

template <class A>
TORCHFF_DEVICE void clear(A* values, int64_t count) {
  TORCHFF_EACH_ITEM(i, count) values[i] = 0;
}

TORCHFF_DEVICE double scalar_total(const double* sums, int scalar) {
  double total = 0;
  TORCHFF_UNROLL
  for (int copy = 0; copy < kCopies; ++copy) total += sums[copy * kScalars + scalar];
  return total;
}

// One warp's first lanes add up a scalar each, and all lanes get them all.
template <class Wide>
TORCHFF_DEVICE void load_scalars(const double* sums, Wide* scalars) {
  const Wide own = from_parts<Wide>(
      [&](int part) { return scalar_total(sums + part * kScalarSums, lane_index() % kScalars); });
  TORCHFF_UNROLL
  for (int k = 0; k < kScalars; ++k) scalars[k] = from_lane(own, k);
}

// A place among a call's sums for an array. A small one that all threads add to gets several
// copies.
struct Segment {
  int64_t start = 0, size = 0;
  int copies = 0;  // a power of two, or zero if there is no such array

  static Segment append(int64_t& total, int64_t size, bool crowded = false) {
    Segment segment{total, size, 1};
    while (crowded && segment.copies < 256 && segment.copies * size < 1 << 16) segment.copies *= 2;
    total += segment.copies * size;
    return segment;
  }

  TORCHFF_DEVICE int64_t at(int64_t index, int64_t copy = 0) const {
    return start + (copy & (copies - 1)) * size + index;
  }

  TORCHFF_DEVICE double total(const double* sums, int64_t index) const {
    double sum = 0;
    for (int copy = 0; copy < copies; ++copy) sum += sums[at(index, copy)];
    return sum;
  }
};

// Gradients that are not wanted are null.
template <class T, int kArrays>
struct Outputs {
  double* energy;
  T* d_box;
  T* arrays[kArrays];
  int64_t sizes[kArrays];
};

// A `Reader` names its `Scalar` type, and gives `energy(scalars)`, `d_box(scalars)`, and
// `write(sums, array, index, place)`.
template <class T, int kArrays, class Reader>
__global__ void write_results(Outputs<T, kArrays> outputs, Reader reader, const double* sums,
                              const int* failed) {
  const bool poisoned = *failed;
  const T poison = std::numeric_limits<T>::quiet_NaN();
  if (warp_index() == 0) {
    typename Reader::Scalar scalars[kScalars];
    load_scalars(sums, scalars);
    if (lane_index() == 0) {
      *outputs.energy = poisoned ? poison : reader.energy(scalars);
      if (outputs.d_box) {
        (poisoned ? Mat3<double>::identity() * poison : reader.d_box(scalars)).store(outputs.d_box);
      }
    }
  }
  TORCHFF_UNROLL
  for (int array = 0; array < kArrays; ++array) {
    T* values = outputs.arrays[array];
    TORCHFF_EACH_ITEM(i, values ? outputs.sizes[array] : 0) {
      if (poisoned) values[i] = poison;
      if (!poisoned) reader.write(sums, array, i, values[i]);
    }
  }
}

template <class T, int kArrays, class Reader>
void finish(const Work& work, const Outputs<T, kArrays>& outputs, const Reader& reader,
            const double* sums, const Status& status) {
  int64_t longest = 0;
  for (int k = 0; k < kArrays; ++k)
    longest = std::max(longest, outputs.arrays[k] ? outputs.sizes[k] : 0);
  work.over_items(write_results<T, kArrays, Reader>, longest, outputs, reader, sums, status.failed);
}

}  // namespace torchff::TORCHFF_ISA
