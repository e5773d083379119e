// The kernels of torchff_nblist, on the device whose drivers were included before this.
#pragma once

#include "common/direct.h"
#include "nblist/nblist_operators.h"

namespace torchff::TORCHFF_ISA {

inline std::vector<Tensor> nearest_images(const Call& call, bool needs_box) {
  if (needs_box && !call.has("box")) refuse("box must have shape (3, 3), got None");
  return with_precision(call, [&](auto real) { return padded_list<decltype(real)>(call); });
}

void register_kernels(Library& library) {
  // One O(N) search serves them all.
  implement(library, kNsquared, [](const Call& call) { return nearest_images(call, false); });
  implement(library, kNsquaredOut, [](const Call& call) { return nearest_images(call, false); });
  implement(library, kCellList, [](const Call& call) { return nearest_images(call, true); });
  implement(library, kCellListOut, [](const Call& call) { return nearest_images(call, true); });
  implement(library, kNeighborList, [](const Call& call) {
    return with_precision(call, [&](auto real) { return neighbor_list<decltype(real)>(call); });
  });
  implement(library, kMeasuredList, [](const Call& call) {
    return with_precision(call, [&](auto real) { return measured_list<decltype(real)>(call); });
  });
  implement(library, kExpandClusters, [](const Call& call) { return expand_cluster_list(call); });
  implement(library, kPairsWithin, [](const Call& call) {
    return with_precision(call, [&](auto real) { return pairs_within<decltype(real)>(call); });
  });
  const auto refresh = [](const Call& call, const auto&...) {
    return std::vector<Tensor>{with_precision(
        call, [&](auto real) { return refresh_cluster_list<decltype(real)>(call); })};
  };
  implement(library, kRefreshClusters, refresh);
  offer_direct(kRefreshClusters.name,
               {parse_arguments(kRefreshClusters.arguments), false, refresh});
}

}  // namespace torchff::TORCHFF_ISA
