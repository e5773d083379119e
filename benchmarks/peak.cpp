// The native half of peak.py: the processor's peak, and a look into a cluster list.
#include "common/cpu/cluster_list.h"
#include "common/cpu/simd.h"

using namespace torchff::TORCHFF_ISA;

#pragma GCC visibility push(default)
extern "C" {

// Returns the count of floating-point operations. Independent chains hide the latency of each.
int64_t multiply_and_add(int64_t turns, float factor, float* total) {
  constexpr int kChains = 12, kLanes = kNativeLanes<float>;
  using Register = Pack<float, kLanes>;
  Register chains[kChains];
  for (int c = 0; c < kChains; ++c) chains[c] = Register(float(c));
  for (int64_t turn = 0; turn < turns; ++turn) {
    TORCHFF_UNROLL
    for (int c = 0; c < kChains; ++c) chains[c] = chains[c] * Register(factor) + Register(1);
  }
  for (int c = 0; c < kChains; ++c) *total += sum(chains[c]);
  return 2 * turns * kChains * kLanes;
}

// Writes four numbers for each atom: its cluster, and the lattice vectors that wrap it. Returns the
// size of a cluster.
int locate_atoms(uint8_t* bytes, int64_t* places) {
  const ClusterList list(bytes);
  for (int64_t i = 0; i < list.header->clusters * kClusterSize; ++i) {
    const Slot& slot = list.slots[i];
    if (slot.atom < 0) continue;
    places[4 * slot.atom] = i / kClusterSize;
    for (int axis = 0; axis < 3; ++axis) places[4 * slot.atom + 1 + axis] = slot.wrap[axis];
  }
  return kClusterSize;
}
}
#pragma GCC visibility pop
