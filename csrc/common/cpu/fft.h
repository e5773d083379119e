// Complex FFTs of many lines at once. A pack holds one element of each, as (real, imaginary) pairs.
//
// It is Stockham's scheme, which needs no reordering. Factors above 7 cost their square.
#pragma once

#include <vector>

#include "common/cpu/simd.h"

namespace torchff::TORCHFF_ISA {

template <class T>
class Fft {
 public:
  using N = Pack<T>;

  explicit Fft(int64_t size) : size_(size) {
    for (int64_t k = 0; k < size; ++k)
      roots_.push_back({T(cos(2 * kPi * k / size)), T(sin(2 * kPi * k / size))});
    for (; size % 4 == 0; size /= 4) radices_.push_back(4);
    for (int factor = 2; size > 1; ++factor) {
      for (; size % factor == 0; size /= factor) radices_.push_back(factor);
    }
  }

  // Σ x[j]·exp(sign·2πi·jk/n). It overwrites both arrays, and returns the one with the result.
  N* transform(N* from, N* to, int sign) const {
    const N turn = alternating(T(-sign), T(sign));
    int64_t stride = 1;
    for (const int radix : radices_) {
      if (radix == 2) pass<2>(from, to, stride, turn);
      if (radix == 3) pass<3>(from, to, stride, turn);
      if (radix == 4) pass<4>(from, to, stride, turn);
      if (radix == 5) pass<5>(from, to, stride, turn);
      if (radix == 7) pass<7>(from, to, stride, turn);
      if (radix > 7) direct_pass(from, to, stride, turn, radix);
      stride *= radix;
      std::swap(from, to);
    }
    return from;
  }

  static TORCHFF_INLINE N alternating(T even, T odd) {
    T lanes[N::kLanes];
    for (int lane = 0; lane < N::kLanes; ++lane) lanes[lane] = lane % 2 ? odd : even;
    return N::load(lanes);
  }

 private:
  struct Root {
    T cosine, sine;
  };

  int64_t size_;
  std::vector<Root> roots_;
  std::vector<int> radices_;

  // `swap_pairs(z) * turn` is z times ±i.
  static TORCHFF_INLINE N rotated(const N& z, const Root& root, const N& turn) {
    return z * N(root.cosine) + swap_pairs(z) * (turn * N(root.sine));
  }

  template <int kRadix>
  void pass(const N* __restrict from, N* __restrict to, int64_t stride, const N turn) const {
    const int64_t gap = size_ / kRadix;
    Root units[kRadix];
    for (int k = 0; k < kRadix; ++k) units[k] = roots_[k * gap];
    for (int64_t first = 0; first < gap; first += stride) {
      Root twiddles[kRadix];
      for (int k = 1; k < kRadix; ++k) twiddles[k] = roots_[k * first];
      for (int64_t q = 0; q < stride; ++q) {
        N x[kRadix];
        TORCHFF_UNROLL
        for (int k = 0; k < kRadix; ++k) x[k] = from[first + q + k * gap];
        butterfly<kRadix>(x, units, turn);
        TORCHFF_UNROLL
        for (int k = 0; k < kRadix; ++k) {
          to[kRadix * first + q + k * stride] =
              k && first ? rotated(x[k], twiddles[k], turn) : x[k];
        }
      }
    }
  }

  template <int kRadix>
  static TORCHFF_INLINE void butterfly(N* x, const Root* units, const N& turn) {
    if constexpr (kRadix == 2) {
      const N first = x[0];
      x[0] = first + x[1], x[1] = first - x[1];
    } else if constexpr (kRadix == 4) {
      const N even = x[0] + x[2], odd = x[1] + x[3], along = x[0] - x[2],
              across = swap_pairs(x[1] - x[3]) * turn;
      x[0] = even + odd, x[1] = along + across, x[2] = even - odd, x[3] = along - across;
    } else {
      // Elements k and −k share a cosine, and have opposite sines.
      constexpr int kHalf = kRadix / 2;
      const N first = x[0];
      N sums[kHalf], differences[kHalf];
      TORCHFF_UNROLL
      for (int k = 1; k <= kHalf; ++k) {
        sums[k - 1] = x[k] + x[kRadix - k];
        differences[k - 1] = swap_pairs(x[k] - x[kRadix - k]) * turn;
        x[0] += sums[k - 1];
      }
      TORCHFF_UNROLL
      for (int j = 1; j <= kHalf; ++j) {
        N along = first, across(-0.0);
        TORCHFF_UNROLL
        for (int k = 1; k <= kHalf; ++k) {
          along += sums[k - 1] * N(units[j * k % kRadix].cosine);
          across += differences[k - 1] * N(units[j * k % kRadix].sine);
        }
        x[j] = along + across, x[kRadix - j] = along - across;
      }
    }
  }

  void direct_pass(const N* from, N* to, int64_t stride, const N& turn, int radix) const {
    const int64_t gap = size_ / radix;
    for (int64_t first = 0; first < gap; first += stride) {
      for (int64_t q = 0; q < stride; ++q) {
        for (int j = 0; j < radix; ++j) {
          N total(0);
          for (int k = 0, unit = 0; k < radix; ++k, unit += unit + j < radix ? j : j - radix)
            total += rotated(from[first + q + k * gap], roots_[unit * gap], turn);
          to[radix * first + q + j * stride] = rotated(total, roots_[j * first], turn);
        }
      }
    }
  }
};

}  // namespace torchff::TORCHFF_ISA
