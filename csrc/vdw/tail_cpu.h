// The dispersion tail's kernel on the CPU.
#pragma once

#include <array>

#include "common/cpu/value_checks.h"
#include "vdw/checked_switch.h"
#include "vdw/tail.h"

namespace torchff::TORCHFF_ISA {

template <class T>
struct TailParameters {
  const T *sigma, *epsilon;
  T *d_sigma, *d_epsilon;
};

template <class T>
double tail_of_atoms(const Tail& tail, const TailParameters<T>& p, int64_t atoms) {
  struct Sums {
    double moments[Tail::kMoments]{}, own_pairs = 0;
  };
  const auto parts = map_ranges(atoms, kAtomsPerTask, [&](Range range) {
    Sums sums;
    for (int64_t atom = range.begin; atom < range.end; ++atom) {
      if (p.epsilon[atom] == 0) continue;
      double dp[2], power = sqrt(double(p.epsilon[atom]));
      sums.own_pairs += tail.pair(p.sigma[atom], p.epsilon[atom], dp);
      for (double& moment : sums.moments) moment += power, power *= p.sigma[atom];
    }
    return sums;
  });
  Sums total;
  for (const Sums& part : parts) {
    total.own_pairs += part.own_pairs;
    for (int k = 0; k < Tail::kMoments; ++k) total.moments[k] += part.moments[k];
  }
  double d_moments[Tail::kMoments];
  const double energy = tail.of_moments(total.moments, d_moments) + total.own_pairs;
  if (!p.d_sigma && !p.d_epsilon) return energy;

  for_ranges(atoms, kAtomsPerTask, [&](Range range) {
    for (int64_t atom = range.begin; atom < range.end; ++atom) {
      const double sigma = p.sigma[atom], root = sqrt(double(p.epsilon[atom]));
      double dp[2], by_root = 0, slope = 0;
      tail.pair(sigma, p.epsilon[atom], dp);
      for (int k = Tail::kMoments - 1; k >= 0; --k) {
        slope = slope * sigma + by_root;
        by_root = by_root * sigma + d_moments[k];
      }
      if (p.d_sigma) p.d_sigma[atom] = T(dp[0] + root * slope);
      if (p.d_epsilon) {
        p.d_epsilon[atom] =
            T((2 * root * dp[1] + by_root) * share_derivative(Source::kGeometricMean, root));
      }
    }
  });
  return energy;
}

template <class T>
double tail_of_types(const Tail& tail, const TailParameters<T>& p,
                     const std::vector<double>& counts) {
  const size_t types = counts.size();
  double energy = 0;
  for (size_t entry = 0; entry < types * types; ++entry) {
    const size_t a = entry / types, b = entry % types;
    const double pairs = counts[a] * (counts[b] + (a == b));
    double dp[2];
    energy += pairs * tail.pair(p.sigma[entry], p.epsilon[entry], dp);
    if (p.d_sigma) p.d_sigma[entry] = T(pairs * dp[0]);
    if (p.d_epsilon) p.d_epsilon[entry] = T(pairs * dp[1]);
  }
  return energy;
}

template <class T>
void lennard_jones_tail(const Call& call, Results& results) {
  const Mat3<double> box = checked_box(checked<T>(call, "box", {3, 3}));
  const int64_t* types = checked_or_null<int64_t>(call, "atom_types", {kAny});
  const bool typed = call.has("atom_types");
  const int64_t type_count = typed ? checked_table_size(call, "sigma") : 0;
  if (!typed) checked<T>(call, "sigma", {kAny});
  const int64_t atoms = length_of(call, typed ? "atom_types" : "sigma");
  const auto values = [&](const char* name) {
    return typed ? checked<T>(call, name, {type_count, type_count})
                 : checked<T>(call, name, {atoms});
  };
  const TailParameters<T> parameters{values("sigma"), values("epsilon"),
                                     results.gradient<T>("sigma"), results.gradient<T>("epsilon")};

  const Tail unit = make_tail(atoms, positive_number(call, "cutoff"), checked_switch<double>(call));
  const double volume = abs(determinant(box));
  const Tail tail{unit.repulsion / volume, unit.attraction / volume};
  double& energy = *results.energy();
  if (typed) {
    check_indices("atom_types", types, atoms, 1, type_count);
    std::vector<double> counts(type_count);
    for (int64_t atom = 0; atom < atoms; ++atom) ++counts[types[atom]];
    energy = tail_of_types(tail, parameters, counts);
  } else {
    energy = tail_of_atoms(tail, parameters, atoms);
  }
  if (T* d_box = results.gradient<T>("box")) (transpose(inverse(box)) * -energy).store(d_box);
}

}  // namespace torchff::TORCHFF_ISA
