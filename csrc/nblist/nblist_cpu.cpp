#include "nblist/cluster_lists.h"
#include "nblist/nblist_operators.h"
#include "nblist/pair_lists.h"

namespace torchff::TORCHFF_ISA {

static std::vector<Tensor> periodic_padded_list(const Call& call) {
  if (!call.has("box")) refuse("box must have shape (3, 3), got None");
  return padded_list(call);
}

void register_cpu_kernels(Library& library) {
  // One O(N) search serves them all.
  implement(library, kNsquared, [](const Call& call) { return padded_list(call); });
  implement(library, kNsquaredOut, [](const Call& call) { return padded_list(call); });
  implement(library, kCellList, [](const Call& call) { return periodic_padded_list(call); });
  implement(library, kCellListOut, [](const Call& call) { return periodic_padded_list(call); });
  implement(library, kNeighborList, [](const Call& call) { return neighbor_list(call); });
  implement(library, kExpandClusters, [](const Call& call) { return expand_cluster_list(call); });
  implement(library, kRefreshClusters, [](const Call& call) {
    return std::vector<Tensor>{with_precision(
        call, [&](auto real) { return refresh_cluster_list<decltype(real)>(call); })};
  });
}

}  // namespace torchff::TORCHFF_ISA
