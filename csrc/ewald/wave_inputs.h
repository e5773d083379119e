// The arguments of a sum over waves, checked.
#pragma once

#include "common/results.h"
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
struct WaveInputs {
  using T = Real<S>;

  System<T> system;
  WaveGroups groups;
  Reals<S> coords, box, sources;
  T *d_coords, *d_box, *d_sources;
  bool adds;  // to d_coords

  WaveInputs(const Call& call, Results& results, const char* sources_name)
      : system(checked_system<T>(call)), groups(checked_waves(call)), adds(results.adds()) {
    checked_by_frame<T>(call, sources_name, {system.frame_atoms});
    checked_by_system<T>(call, "box", {3, 3});
    coords = results.reals<S>("coords"), d_coords = results.gradient<T>("coords");
    box = results.reals<S>("box"), d_box = results.gradient<T>("box");
    sources = results.reals<S>(sources_name), d_sources = results.gradient<T>(sources_name);
  }

  bool wants_gradients() const { return d_coords || d_box || d_sources; }
};

}  // namespace torchff::TORCHFF_ISA
