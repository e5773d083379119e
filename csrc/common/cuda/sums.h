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

// The first scalar is the energy, and the next nine are for the box.
inline constexpr int kScalars = 16, kEnergy = 0, kBoxSums = 1;

// The sums of a call begin with copies of each system's scalars, so that warps seldom meet at one
// address. A driver that needs both parts of dual numbers has a second such run for their tangents.
struct ScalarSums {
  static constexpr int kMostCopies = 32;

  int64_t systems = 0;
  int copies = kMostCopies;

  static ScalarSums of(const Batch& batch) {
    ScalarSums sums{batch.systems};
    while (sums.copies > 1 && sums.copies * sums.systems > 1024) sums.copies /= 2;
    return sums;
  }

  TORCHFF_INLINE int64_t size() const { return systems * copies * kScalars; }
  TORCHFF_DEVICE int64_t at(int part, int64_t system, int64_t copy, int scalar) const {
    return part * size() + (system * copies + (copy & (copies - 1))) * kScalars + scalar;
  }

  template <class Wide>
  TORCHFF_DEVICE Wide total(const double* sums, int64_t system, int scalar) const {
    return from_parts<Wide>([&](int part) {
      const double* first = sums + at(part, system, 0, scalar);
      double sum = 0;
      TORCHFF_UNROLL
      for (int copy = 0; copy < kMostCopies; ++copy)
        sum += copy < copies ? first[copy * kScalars] : 0;
      return sum;
    });
  }
};

template <class A>
struct Adder {
  A* values;
  ScalarSums scalars;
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
  TORCHFF_DEVICE void add_scalar(int system, int scalar, int64_t copy, const S& term) const {
    TORCHFF_UNROLL
    for (int part = 0; part < kParts<S>; ++part)
      add(scalars.at(part, system, copy, scalar), part_of(term, part));
  }

  // All lanes take part. They may belong to different systems.
  template <class S>
  TORCHFF_DEVICE void add_over_warp(int system, int scalar, int64_t copy, const S& term) const {
    const bool mixed = scalars.systems > 1 && ballot(system != from_lane(system, 0));
    const Like<S, A> own(term), total = mixed ? own : warp_sum(own);
    if (mixed || lane_index() == 0) add_scalar(system, scalar, copy, total);
  }

  template <class S>
  TORCHFF_DEVICE void add_box_over_warp(int system, int64_t copy, const Mat3<S>& term) const {
    TORCHFF_UNROLL
    for (int i = 0; i < 9; ++i) add_over_warp(system, kBoxSums + i, copy, term[i / 3][i % 3]);
  }
};

template <class A>
__global__ void settle_sums(A* values, const ExactSum* exact, int64_t count) {
  TORCHFF_EACH_ITEM(i, count) values[i] += A(exact[i].high + exact[i].low);
}

// Adds to `values` what `launch(adder)` adds. It may be called twice, and must do the same each
// time.
template <class A, class Launch>
void accumulate(Work& work, A* values, int64_t count, const ScalarSums& scalars,
                const Launch& launch) {
  if (!wants_determinism()) return launch(Adder<A>{values, scalars, nullptr, false});
  ExactSum* exact = work.zeros<ExactSum>(count);
  launch(Adder<A>{values, scalars, exact, true});
  launch(Adder<A>{values, scalars, exact, false});
  work.over_items(settle_sums<A>, count, values, exact, count);
}

template <class A>
TORCHFF_DEVICE void clear(A* values, int64_t count) {
  TORCHFF_EACH_ITEM(i, count) values[i] = 0;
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
  ScalarSums scalars;
  double* energy;
  T* d_box;
  T* arrays[kArrays];
  int64_t sizes[kArrays];
  bool adds = false;  // to the first array
};

// A `Reader` names its `Scalar` type, and gives `energy(system, scalars)`,
// `d_box(system, scalars)`, and `write(sums, array, index, place)`.
template <class T, int kArrays, class Reader>
__global__ void write_results(Outputs<T, kArrays> outputs, Reader reader, const double* sums,
                              const int* failed) {
  const bool poisoned = *failed;
  const T poison = std::numeric_limits<T>::quiet_NaN();
  // A warp for each system, whose first lanes add up a scalar each.
  TORCHFF_EACH_ITEM(item, outputs.scalars.systems * kWarpSize) {
    using Scalar = typename Reader::Scalar;
    const int64_t system = item / kWarpSize;
    const Scalar own =
        outputs.scalars.template total<Scalar>(sums, system, lane_index() % kScalars);
    Scalar scalars[kScalars];
    TORCHFF_UNROLL
    for (int k = 0; k < kScalars; ++k) scalars[k] = from_lane(own, k);
    if (lane_index() != 0) continue;
    outputs.energy[system] = poisoned ? poison : reader.energy(system, scalars);
    if (outputs.d_box) {
      (poisoned ? Mat3<double>::identity() * poison : reader.d_box(system, scalars))
          .store(outputs.d_box + 9 * system);
    }
  }
  TORCHFF_UNROLL
  for (int array = 0; array < kArrays; ++array) {
    T* values = outputs.arrays[array];
    TORCHFF_EACH_ITEM(i, values ? outputs.sizes[array] : 0) {
      const bool adds = array == 0 && outputs.adds;
      const T before = adds ? values[i] : 0;
      if (poisoned) values[i] = poison;
      if (!poisoned) reader.write(sums, array, i, values[i]);
      if (adds) values[i] += before;
    }
  }
}

template <class T, int kArrays, class Reader>
void finish(const Work& work, const Outputs<T, kArrays>& outputs, const Reader& reader,
            const double* sums, const Status& status) {
  int64_t longest = outputs.scalars.systems * kWarpSize;
  for (int k = 0; k < kArrays; ++k)
    longest = std::max(longest, outputs.arrays[k] ? outputs.sizes[k] : 0);
  work.over_items(write_results<T, kArrays, Reader>, longest, outputs, reader, sums, status.failed);
}

}  // namespace torchff::TORCHFF_ISA
