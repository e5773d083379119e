// The arguments that all lattice sums have, checked.
#pragma once

#include "common/results.h"
#include "common/source.h"

namespace torchff::TORCHFF_ISA {

template <int kValue>
using Constant = std::integral_constant<int, kValue>;

// The sources are the third argument: packed moments if it has that name, and otherwise (N,).
template <class S>
struct SourceInputs {
  using T = Real<S>;
  using Wide = Like<S, double>;

  System<T> system;
  int rank = 0;
  Reals<S> coords, box, sources;
  T *d_coords, *d_box, *d_sources;
  bool adds;  // to d_coords

  SourceInputs(const Call& call, Results& results)
      : system(checked_system<T>(call)), adds(results.adds()) {
    const std::string_view name = call.name(2);
    if (name == "moments") {
      const auto shape = call.tensor(name).sizes();
      while (rank <= 2 && (shape.size() < 2 || shape.back() != jet_size(rank))) ++rank;
      if (rank > 2)
        refuse("moments must have shape (N, K) with K = 1, 4 or 10, got ", shape_text(shape));
      checked_by_frame<T>(call, name, {system.frame_atoms, width()});
    } else {
      checked_by_frame<T>(call, name, {system.frame_atoms});
    }
    checked_by_system<T>(call, "box", {3, 3});
    coords = results.reals<S>("coords"), d_coords = results.gradient<T>("coords");
    box = results.reals<S>("box"), d_box = results.gradient<T>("box");
    sources = results.reals<S>(name), d_sources = results.gradient<T>(name);
  }

  bool wants_gradients() const { return d_coords || d_box || d_sources; }

  SourceInputs part(int64_t index) const {
    const int64_t first = system.begin(index);
    SourceInputs own = *this;
    own.system = system.part(index);
    own.coords = coords.from(3 * first), own.d_coords = advanced(d_coords, 3 * first);
    own.box = box.from(9 * index), own.d_box = advanced(d_box, 9 * index);
    own.sources = sources.from(width() * first);
    own.d_sources = advanced(d_sources, width() * first);
    return own;
  }

  TORCHFF_INLINE int width() const { return jet_size(rank); }
  TORCHFF_INLINE S charge(int64_t atom) const { return sources[atom * width()]; }

  TORCHFF_INLINE Wide self_energy(int64_t atom, const SelfTerms& self) const {
    if (rank == 0) return Source<S, 0>::load(sources, atom).self_energy(self);
    if (rank == 1) return Source<S, 1>::load(sources, atom).self_energy(self);
    return Source<S, 2>::load(sources, atom).self_energy(self);
  }

  // Calls `body(Constant<rank>())`.
  template <class Body>
  void with_rank(const Body& body) const {
    if (rank == 0) return body(Constant<0>());
    if (rank == 1) return body(Constant<1>());
    body(Constant<2>());
  }

  // Calls `body(Constant<rank>(), Constant<depth>())`, with the depth of the potential's jets. Only
  // the field at dipoles, which solvers ask for many times, has a form that leaves out the forces.
  template <class Body>
  void with_depth(const Body& body) const {
    with_rank([&](auto known) {
      constexpr int kRank = decltype(known)::value;
      if constexpr (kRank == 1 && !kIsDual<S>) {
        if (!d_coords && !d_box) return body(known, known);
      }
      body(known, Constant<kRank + 1>());
    });
  }
};

}  // namespace torchff::TORCHFF_ISA
