// The arguments of a mesh operator, checked.
#pragma once

#include "common/results.h"
#include "common/spline.h"
#include "common/vec3.h"

namespace torchff::TORCHFF_ISA {

inline constexpr int64_t kMostMeshEdge = 1 << 14, kMostMeshPoints = int64_t(1) << 30;

inline Vec3<int64_t> checked_mesh(const Call& call) {
  const std::vector<int64_t>& sizes = call.integers("mesh");
  bool valid = sizes.size() == 3;
  for (const int64_t size : sizes) valid &= size >= 1 && size <= kMostMeshEdge;
  if (!valid || sizes[0] * sizes[1] * sizes[2] > kMostMeshPoints) {
    std::string text;
    for (const int64_t size : sizes) text += (text.empty() ? "" : ", ") + std::to_string(size);
    refuse("mesh must be three sizes from 1 to ", kMostMeshEdge, " with at most 2^30 points, got (",
           text, ")");
  }
  return Vec3<int64_t>::load(sizes.data());
}

template <class S>
struct MeshInputs {
  using T = Real<S>;

  System<T> system;
  Vec3<int64_t> mesh;
  double max_spacing;  // infinite if any mesh will do
  Reals<S> coords, box, sources;
  T *d_coords, *d_box, *d_sources;
  bool adds;  // to d_coords

  MeshInputs(const Call& call, Results& results, const char* sources_name)
      : system(checked_system<T>(call)), adds(results.adds()) {
    checked_by_frame<T>(call, sources_name, {system.frame_atoms});
    mesh = checked_mesh(call);
    max_spacing = call.has("max_spacing") ? positive_number(call, "max_spacing") : kInfinity;
    checked_by_system<T>(call, "box", {3, 3});
    coords = results.reals<S>("coords"), d_coords = results.gradient<T>("coords");
    box = results.reals<S>("box"), d_box = results.gradient<T>("box");
    sources = results.reals<S>(sources_name), d_sources = results.gradient<T>(sources_name);
  }

  bool wants_gradients() const { return d_coords || d_box || d_sources; }

  MeshInputs part(int64_t index) const {
    const int64_t first = system.begin(index);
    MeshInputs own = *this;
    own.system = system.part(index);
    own.coords = coords.from(3 * first), own.d_coords = advanced(d_coords, 3 * first);
    own.box = box.from(9 * index), own.d_box = advanced(d_box, 9 * index);
    own.sources = sources.from(first), own.d_sources = advanced(d_sources, first);
    return own;
  }
};

// Calls `body(std::integral_constant<int, order>())`.
template <int kOrder = kLeastOrder, class Body>
void with_order(const Call& call, const Body& body) {
  if constexpr (kOrder > kMostOrder) {
    refuse("order must be from ", kLeastOrder, " to ", kMostOrder, ", got ", call.number("order"));
  } else if (call.number("order") == kOrder) {
    body(std::integral_constant<int, kOrder>());
  } else {
    with_order<kOrder + 1>(call, body);
  }
}

// Each device's mesh driver defines this.
template <class S, int kOrder, class LatticeSum>
void mesh_of_order(const Call& call, Results& results, const LatticeSum& lattice_sum,
                   const char* sources_name);

template <class T, class LatticeSum>
void on_mesh(const Call& call, Results& results, const LatticeSum& lattice_sum,
             const char* sources_name) {
  with_order(call, [&](auto order) {
    with_number<T>(results, [&](auto number) {
      mesh_of_order<decltype(number), decltype(order)::value>(call, results, lattice_sum,
                                                              sources_name);
    });
  });
}

}  // namespace torchff::TORCHFF_ISA
