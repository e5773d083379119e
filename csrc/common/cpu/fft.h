// Complex FFTs of many lines at once. A pack holds one element of each, as (real, imaginary) pairs.
//
// It is Stockham's scheme, which needs no reordering. A prime factor p above 7 costs p/2 fused
// multiplications for each element.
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
    for (const int radix : radices_) {
      if (radix > 7) cycles_.push_back(cycle_of(radix));
    }
  }

  // Σ x[j]·exp(sign·2πi·jk/n). It overwrites both arrays, and returns the one with the result.
  N* transform(N* from, N* to, int sign) const {
    const N turn = alternating(T(-sign), T(sign));
    int64_t stride = 1;
    const Cycle* cycle = cycles_.data();
    for (const int radix : radices_) {
      if (radix == 2) pass<2>(from, to, stride, turn);
      if (radix == 3) pass<3>(from, to, stride, turn);
      if (radix == 4) pass<4>(from, to, stride, turn);
      if (radix == 5) pass<5>(from, to, stride, turn);
      if (radix == 7) pass<7>(from, to, stride, turn);
      if (radix > 7) prime_pass(from, to, stride, turn, radix, *cycle++);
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

  // The powers of a number that generates all the others modulo a prime, and the root of unity for
  // each. Since a product of two is another, a butterfly reads its roots one after another.
  struct Cycle {
    std::vector<int> powers;
    std::vector<Root> roots;
  };

  // The pairs of results that `prime_pass` sums at once, which fill 10 of at least 16 registers.
  static constexpr int kBlock = 5;

  int64_t size_;
  std::vector<Root> roots_;
  std::vector<int> radices_;
  std::vector<Cycle> cycles_;  // for the radices above 7

  Cycle cycle_of(int prime) const {
    Cycle cycle;
    for (int generator = 2; int(cycle.powers.size()) < prime - 1; ++generator) {
      cycle.powers = {1};
      for (int power = generator; power != 1; power = power * generator % prime)
        cycle.powers.push_back(power);
    }
    for (int n = 0; n < prime + kBlock; ++n)
      cycle.roots.push_back(roots_[cycle.powers[n % (prime - 1)] * (size_ / prime)]);
    return cycle;
  }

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

  // The odd butterfly again, for any prime. The first half of a cycle holds one of each k and −k.
  void prime_pass(N* __restrict from, N* __restrict to, int64_t stride, const N turn, int radix,
                  const Cycle& cycle) const {
    const int64_t gap = size_ / radix;
    const int half = radix / 2, *powers = cycle.powers.data();
    for (int64_t first = 0; first < gap; first += stride) {
      for (int64_t q = 0; q < stride; ++q) {
        N *x = from + first + q, *y = to + radix * first + q;
        N total = x[0];
        for (int n = 0; n < half; ++n) {
          N &ahead = x[powers[n] * gap], &behind = x[(radix - powers[n]) * gap];
          const N both = ahead + behind;
          behind = swap_pairs(ahead - behind) * turn, ahead = both, total += both;
        }
        y[0] = total;
        for (int start = 0; start < half; start += kBlock) {
          N along[kBlock], across[kBlock];
          TORCHFF_UNROLL
          for (int k = 0; k < kBlock; ++k) along[k] = x[0], across[k] = N(0);
          for (int n = 0; n < half; ++n) {
            const N both = x[powers[n] * gap], difference = x[(radix - powers[n]) * gap];
            const Root* units = cycle.roots.data() + start + n;
            TORCHFF_UNROLL
            for (int k = 0; k < kBlock; ++k)
              along[k] += both * N(units[k].cosine), across[k] += difference * N(units[k].sine);
          }
          const auto put = [&](int j, const N& z) TORCHFF_LAMBDA {
            y[j * stride] = first ? rotated(z, roots_[j * first], turn) : z;
          };
          TORCHFF_UNROLL
          for (int k = 0; k < kBlock; ++k) {
            if (start + k >= half) break;
            put(powers[start + k], along[k] + across[k]);
            put(radix - powers[start + k], along[k] - across[k]);
          }
        }
      }
    }
  }
};

}  // namespace torchff::TORCHFF_ISA
