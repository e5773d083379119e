// Virtual sites on the CPU: each thread takes a run of groups.
#pragma once

#include "common/cpu/value_checks.h"
#include "sites/site_passes.h"

namespace torchff::TORCHFF_ISA {

template <class Pass>
void run_pass(const Call&, const Pass& pass) {
  const auto& in = pass.in;
  for_ranges(in.system.frames * in.groups, kAtomsPerTask, [&](Range own) {
    for (int64_t index = own.begin; index < own.end;) {
      const int64_t frame = index / in.groups, first = frame * in.groups;
      const int64_t end = std::min(own.end, first + in.groups);
      pass(frame, in.group_start(index - first), in.group_start(end - first));
      index = end;
    }
  });
}

template <class T>
void check_systems(const Call&, const SiteInputs<T>& in) {
  check_offsets(in.system);
  for (int64_t system = 0; system < in.system.systems; ++system)
    checked_box(in.system.box_of(system));
  for (int64_t index = 0; in.system.offsets && index < in.sites; ++index) {
    const Site site = in.site(index);
    if (const int64_t stray = stray_parent(in, site); stray >= 0)
      refuse_mixed_row("virtual sites", site.atom, stray, index);
  }
}

}  // namespace torchff::TORCHFF_ISA
