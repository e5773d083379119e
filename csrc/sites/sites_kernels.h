// The kernels of torchff_sites, on the device whose drivers were included before this.
#pragma once

#include "sites/sites_operators.h"

namespace torchff::TORCHFF_ISA {

template <class T>
Tensor copy_of(const Call& call, std::string_view name, int64_t atoms) {
  checked_vectors<T>(call, name, atoms);
  Tensor copy = empty_beside<T>(call.first(), shape_for_rows(call, atoms));
  return torch::stable::copy_(copy, call.tensor(name));
}

// A wrong table may leave some out, and must not expose old memory.
inline Tensor zeros_for_links(const Call& call, int64_t links) {
  return torch::stable::new_zeros(call.first(), shape_for_rows(call, links));
}

template <class T>
std::vector<Tensor> place_sites(const Call& call, bool in_place) {
  const SiteInputs<T> in(call);
  const int64_t atoms = in.system.frame_atoms;
  if (in_place) {
    run_pass(call, Place<T>{in, checked_vectors<T>(call, "coords", atoms),
                            checked_vectors<T>(call, "shifts", in.links)});
    return {};
  }
  const Tensor placed = copy_of<T>(call, "coords", atoms);
  const Tensor shifts = zeros_for_links(call, in.links);
  run_pass(call, Place<T>{in, data_of<T>(placed), data_of<T>(shifts)});
  check_systems(call, in);  // last, since a GPU raises what it finds in the work that follows
  return {placed, shifts};
}

template <class T>
std::vector<Tensor> spread_sites(const Call& call, bool in_place) {
  const SiteInputs<T> in(call);
  const int64_t atoms = in.system.frame_atoms;
  const T* shifts = checked_vectors<T>(call, "shifts", in.links);
  if (in_place) {
    run_pass(call, Spread<T>{in, shifts, checked_vectors<T>(call, "gradient", atoms), nullptr});
    return {};
  }
  const Tensor spread = copy_of<T>(call, "gradient", atoms);
  const Tensor of_links = zeros_for_links(call, in.links);
  run_pass(call, Spread<T>{in, shifts, data_of<T>(spread), data_of<T>(of_links)});
  return {spread, of_links};
}

template <bool kInPlace>
void implement_passes(Library& library, const Operator& place, const Operator& spread) {
  implement(library, place, [](const Call& call) {
    return with_precision(call,
                          [&](auto real) { return place_sites<decltype(real)>(call, kInPlace); });
  });
  implement(library, spread, [](const Call& call) {
    return with_precision(call,
                          [&](auto real) { return spread_sites<decltype(real)>(call, kInPlace); });
  });
}

void register_kernels(Library& library) {
  implement_passes<false>(library, kPlace, kSpread);
  implement_passes<true>(library, kPlaceInPlace, kSpreadInPlace);
}

}  // namespace torchff::TORCHFF_ISA
