// Virtual sites on a GPU: a thread for each group.
#pragma once

#include "common/cuda/faults.h"
#include "sites/site_passes.h"

namespace torchff::TORCHFF_ISA {

template <class Pass>
__global__ void pass_over_groups(const __grid_constant__ Pass pass) {
  const auto& in = pass.in;
  TORCHFF_EACH_ITEM(index, in.system.frames * in.groups) {
    const int64_t group = index % in.groups;
    pass(index / in.groups, in.group_start(group), in.group_start(group + 1));
  }
}

template <class Pass>
void run_pass(const Call& call, const Pass& pass) {
  Work(call).over_items(pass_over_groups<Pass>, pass.in.system.frames * pass.in.groups, pass);
}

template <class T>
__global__ void check_boxes(const __grid_constant__ SiteInputs<T> in, Status status) {
  status.begin(in.system, [&](int64_t system) { status.checked_box(in.system.box_of(system)); });
}

template <class T>
__global__ void check_parents(const __grid_constant__ SiteInputs<T> in, Status status,
                              const char* name) {
  TORCHFF_EACH_ITEM(index, in.sites) {
    const Site site = in.site(index);
    if (const int64_t stray = stray_parent(in, site); stray >= 0)
      status.fail(Problem::kMixedRow, name, site.atom, stray, index);
  }
}

template <class T>
void check_systems(const Call& call, const SiteInputs<T>& in) {
  if (!in.system.box && !in.system.offsets) return;
  Work work(call);
  const Status status = work.new_status(in.system);
  work.over_items(check_boxes<T>, in.system.systems, in, status);
  if (in.system.offsets) work.over_items(check_parents<T>, in.sites, in, status, "virtual sites");
}

}  // namespace torchff::TORCHFF_ISA
