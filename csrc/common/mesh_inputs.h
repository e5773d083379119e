// The arguments of a mesh operator, checked.
#pragma once

#include "common/mesh_geometry.h"
#include "common/source_inputs.h"

namespace torchff::TORCHFF_ISA {

inline constexpr int64_t kMostMeshEdge = 1 << 14, kMostMeshPoints = 1 << 28;
inline constexpr int64_t kMostBatchPoints = 1
                                            << 30;  // on a GPU, which holds all the meshes at once

inline Vec3<int64_t> checked_mesh(const Call& call) {
  const std::vector<int64_t>& sizes = call.integers("mesh");
  bool valid = sizes.size() == 3;
  for (const int64_t size : sizes) valid &= size >= 1 && size <= kMostMeshEdge;
  if (!valid || sizes[0] * sizes[1] * sizes[2] > kMostMeshPoints) {
    std::string text;
    for (const int64_t size : sizes) text += (text.empty() ? "" : ", ") + std::to_string(size);
    refuse("mesh must be three sizes from 1 to ", kMostMeshEdge, " with at most 2^28 points, got (",
           text, ")");
  }
  return Vec3<int64_t>::load(sizes.data());
}

template <class S>
struct MeshInputs : SourceInputs<S>, MeshShape {
  double max_spacing;  // infinite if any mesh will do

  MeshInputs(const Call& call, Results& results) : SourceInputs<S>(call, results) {
    const int64_t given = call.integer("order");
    if (given < kLeastOrder || given > kMostOrder)
      refuse("order must be from ", kLeastOrder, " to ", kMostOrder, ", got ", given);
    if (this->rank == 2 && given == kLeastOrder)
      refuse("order must be at least 5 for quadrupoles, whose forces would jump, got ", given);
    mesh = checked_mesh(call), order = int(given), amoeba = call.number_or("amoeba_mesh", 0) != 0;
    max_spacing = call.has("max_spacing") ? positive_number(call, "max_spacing") : kInfinity;
  }
};

// Calls `body(Constant<order>())` for the stencils that dynamics uses, which are those of charges
// and AMOEBA's. The others share the code of kAnyOrder, which keeps the build short.
template <class S, int kRank, class Body>
void with_order(int order, const Body& body) {
  if constexpr (!kIsDual<S>) {
    if (order == 5) return body(Constant<5>());
  }
  if constexpr (!kIsDual<S> && kRank == 0) {
    if (order == 4) return body(Constant<4>());
    if (order == 6) return body(Constant<6>());
    if (order == 7) return body(Constant<7>());
    body(Constant<8>());
  } else {
    body(Constant<kAnyOrder>());
  }
}

}  // namespace torchff::TORCHFF_ISA
