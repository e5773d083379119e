// Dynamics on the CPU: a free atom or a water in each SIMD lane, and a thread for each group.
#pragma once

#include "common/cpu/simd_math.h"
#include "common/cpu/threads.h"
#include "md/advance.h"
#include "md/normals.h"

namespace torchff::TORCHFF_ISA {

inline void draw_normals(const Call& call) {
  using N = Pack<float>;
  constexpr int kBlock = 64;
  const Normals normals = Normals::checked_from(call);
  const int64_t now = *normals.step, blocks = (normals.columns + kBlock - 1) / kBlock;
  for_ranges(normals.replicas * blocks, kAtomsPerTask / kBlock, [&](Range own) {
    for (int64_t index = own.begin; index < own.end; ++index) {
      const int64_t replica = index / blocks, first = index % blocks * kBlock;
      alignas(64) float block[4][kBlock];
      for (int n = 0; n < kBlock; ++n)
        normals.draw(now, replica, uint32_t(first) + n, &block[0][n], kBlock);
      for (int k = 0; k < 4; k += 2) {
        for (int n = 0; n < kBlock; n += N::kLanes) {
          N uniform = N::load(block[k] + n), angle = N::load(block[k + 1] + n);
          to_normal_pair(uniform, angle);
          uniform.store(block[k] + n), angle.store(block[k + 1] + n);
        }
      }
      const int64_t count = std::min<int64_t>(kBlock, normals.columns - first);
      for (int k = 0; k < 4; ++k) std::copy_n(block[k], count, normals.row(replica, k) + first);
    }
  });
}

struct PackLanes {
  using Number = Pack<double>;
  static constexpr int kCount = Number::kLanes;

  template <class Read>
  static TORCHFF_INLINE Number collect(const Read& read) {
    Number pack{};
    TORCHFF_UNROLL
    for (int lane = 0; lane < kCount; ++lane) pack.v[0][lane] = read(lane);
    return pack;
  }
  static TORCHFF_INLINE double lane(const Number& pack, int lane) { return pack[lane]; }
};

struct OneThread {
  static constexpr int kSize = 1;

  int rank() const { return 0; }
  void wait() const {}
  bool all(bool vote) const { return vote; }
};

template <class T>
void advance_atoms(const Call& call) {
  const AdvanceInputs<T> in(call);
  if (in.fault[kStopped]) return;
  constexpr int kLanes = PackLanes::kCount;
  const int tasks = task_count(in.replicas * in.atoms, kAtomsPerTask / 4);
  std::vector<int32_t> failures(tasks);
  run_tasks(tasks, [&](int task) {
    const auto report = [&](int32_t atom) { failures[task] = std::max(failures[task], atom); };
    // Each task takes its share of each kind of work, since their costs differ.
    const auto for_share = [&](int64_t count, const auto& body) {
      const Range own = share_of(in.replicas * count, task, tasks);
      for (int64_t index = own.begin; index < own.end;) {
        const int64_t replica = index / count, end = std::min(own.end, (replica + 1) * count);
        const Advance<T, decltype(report)> advance{in, in.replica(replica), report};
        for (; index < end; ++index) body(advance, index - replica * count);
      }
    };
    for_share((in.free_atoms.rows + kLanes - 1) / kLanes, [&](const auto& advance, int64_t pack) {
      advance.template free_atoms<PackLanes>(pack * kLanes);
    });
    for_share((in.waters.rows + kLanes - 1) / kLanes, [&](const auto& advance, int64_t pack) {
      advance.template waters<PackLanes>(pack * kLanes);
    });
    for_share(in.groups(),
              [](const auto& advance, int64_t group) { advance.group(group, OneThread()); });
  });
  in.fault[kFailedAtom] = *std::max_element(failures.begin(), failures.end());
  in.conclude();
}

}  // namespace torchff::TORCHFF_ISA
