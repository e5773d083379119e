// Refuses what the host's memory cannot hold. Linux grants such a request, and kills the process
// once the pages are touched.
#pragma once

#include <string_view>

namespace torchff {

// Asking the system takes some microseconds, which only a larger request hides.
inline constexpr double kUncheckedBytes = 1 << 28;

// The least of the machine's memory, the control group's limit and the limit on the address space,
// less what this process holds.
double memory_left();

[[noreturn]] void refuse_memory(std::string_view what, double bytes, double left,
                                std::string_view advice = {});

inline void check_memory(std::string_view what, double bytes, std::string_view advice = {}) {
  if (bytes <= kUncheckedBytes) return;
  if (const double left = memory_left(); bytes > left) refuse_memory(what, bytes, left, advice);
}

}  // namespace torchff
