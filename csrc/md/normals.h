// Normal numbers from a counter, so that threads and devices need no state and no order.
#pragma once

#include "common/checks.h"

namespace torchff::TORCHFF_ISA {

// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011). It replaces a counter with random bits.
TORCHFF_INLINE void philox(uint32_t (&words)[4], uint64_t seed) {
  uint32_t low_key = uint32_t(seed), high_key = uint32_t(seed >> 32);
  TORCHFF_UNROLL
  for (int round = 0; round < 10; ++round, low_key += 0x9E3779B9, high_key += 0xBB67AE85) {
    const uint64_t first = uint64_t(0xD2511F53) * words[0],
                   second = uint64_t(0xCD9E8D57) * words[2];
    words[0] = uint32_t(second >> 32) ^ words[1] ^ low_key, words[1] = uint32_t(second);
    words[2] = uint32_t(first >> 32) ^ words[3] ^ high_key, words[3] = uint32_t(first);
  }
}

// Box and Muller's transform, in place, from a number in (0, 1] and an angle.
template <class N>
TORCHFF_INLINE void to_normal_pair(N& uniform, N& angle) {
  const N radius = sqrt(abs(N(2) * log(uniform)));
  N sine, cosine;
  sin_cos(angle, sine, cosine);
  uniform = radius * cosine, angle = radius * sine;
}

struct Normals {
  float* values;
  int64_t replicas, columns;
  const int64_t* step;
  uint64_t seed;
  uint32_t stream;

  static Normals checked_from(const Call& call) {
    float* values = checked_in_place<float>(call, "noise", {kAny, 4, kAny});
    return {values,
            length_of(call, "noise"),
            length_of(call, "noise", 2),
            checked<int64_t>(call, "step", {}),
            uint64_t(call.integer("seed")),
            uint32_t(call.integer("stream"))};
  }

  // The arguments of `to_normal_pair` for a column's two pairs, `stride` apart.
  TORCHFF_INLINE void draw(int64_t now, int64_t replica, uint32_t column, float* uniforms,
                           int64_t stride) const {
    uint32_t words[4] = {column, uint32_t(replica) | stream << 24, uint32_t(now),
                         uint32_t(now >> 32)};
    philox(words, seed);
    TORCHFF_UNROLL
    for (int k = 0; k < 4; k += 2) {
      uniforms[k * stride] = (float(int32_t(words[k] >> 1)) + 0.5f) * 0x1p-31f;
      uniforms[(k + 1) * stride] = float(int32_t(words[k + 1])) * float(kPi * 0x1p-31);
    }
  }

  TORCHFF_INLINE float* row(int64_t replica, int k) const {
    return values + (4 * replica + k) * columns;
  }
};

}  // namespace torchff::TORCHFF_ISA
