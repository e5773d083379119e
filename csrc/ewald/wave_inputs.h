// The arguments of a sum over waves, checked.
#pragma once

#include "common/source_inputs.h"
#include "ewald/waves.h"

namespace torchff::TORCHFF_ISA {

inline WaveGroups checked_waves(const Call& call) {
  constexpr int64_t kMostWaves = int64_t(1) << 23;
  const std::vector<int64_t>& highest = call.integers("waves");
  bool valid = highest.size() == 3;
  int64_t count = 1;
  for (const int64_t n : highest) {
    valid &= n >= 0 && n <= kHighestWave;
    if (valid) count *= 2 * n + 1;
  }
  if (!valid || count > kMostWaves) {
    std::string text;
    for (const int64_t n : highest) text += (text.empty() ? "" : ", ") + std::to_string(n);
    refuse("waves must be three numbers from 0 to ", kHighestWave,
           " that give at most 2^23 waves, got (", text, ")");
  }
  return {Vec3<int>::load(highest.data()) + Vec3<int>{1, 1, 1}};
}

template <class S>
struct WaveInputs : SourceInputs<S> {
  WaveGroups groups;

  WaveInputs(const Call& call, Results& results)
      : SourceInputs<S>(call, results), groups(checked_waves(call)) {}
};

}  // namespace torchff::TORCHFF_ISA
