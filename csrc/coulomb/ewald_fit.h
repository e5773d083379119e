// Fits the polynomial for erf(αr)/r, to the least degree that the range and the precision need.
#pragma once

#include <algorithm>
#include <vector>

#include "coulomb/ewald.h"

namespace torchff::TORCHFF_ISA {

// The derivative of h(s) = erf(√s)/√s, from a series of positive terms.
inline double erf_ratio_derivative(double s) {
  double total = 0, term = 1.0 / 3;
  for (int k = 0; term > 1e-18 * total; ++k) total += term, term *= 2 * s / (2 * k + 5);
  return -kTwoOverRootPi * exp(-s) * total;
}

// The coefficients of h in t = 2s/range − 1. Its derivative is interpolated at Chebyshev nodes and
// then integrated, since differentiating a fit would magnify its error.
inline std::vector<double> fit_erf_ratio(double range, double tolerance, int most_terms) {
  constexpr int kNodes = 64;
  double nodes[kNodes], slopes[kNodes];
  for (int i = 0; i < kNodes; ++i) {
    nodes[i] = cos(kPi * (i + 0.5) / kNodes);
    slopes[i] = erf_ratio_derivative(range * (nodes[i] + 1) / 2);
  }
  std::vector<double> fit(most_terms), chebyshev(most_terms), previous(most_terms);
  chebyshev[0] = previous[1] = 1;  // T₀, and T₋₁ = T₁
  int n = 0;
  for (; n + 1 < most_terms; ++n) {
    double weight = 0;
    for (int i = 0; i < kNodes; ++i) {
      weight += slopes[i] * cos(kPi * (n * (2 * i + 1) % (4 * kNodes)) / (2 * kNodes));
    }
    weight *= (n ? 2.0 : 1.0) / kNodes;
    if (n > 0 && abs(weight) < tolerance) break;
    for (int k = 0; k <= n; ++k) fit[k + 1] += weight * chebyshev[k] * range / 2 / (k + 1);
    for (int k = 0; k <= n + 1; ++k) previous[k] = (k ? 2 * chebyshev[k - 1] : 0) - previous[k];
    std::swap(previous, chebyshev);
  }
  fit.resize(n + 1);

  double mean_error = 0;
  for (const double t : nodes) {
    const double z = sqrt(range * (t + 1) / 2);
    double value = 0;
    for (int k = n; k >= 0; --k) value = value * t + fit[k];
    mean_error += (value - std::erf(z) / z) / kNodes;
  }
  fit[0] = -mean_error;
  return fit;
}

template <class T>
SmoothPotential<T> fit_smooth_potential(double constant, double alpha, double cutoff) {
  const double saturation = kIsSingle<T> ? 4 : 6;
  const double reach = std::min(alpha * cutoff, saturation);
  // A fit takes longer than a small system's whole call, and callers repeat the same two: one for
  // pairs within a cutoff, and one for exclusions at any distance.
  thread_local std::pair<double, std::vector<double>> kept[2]{{-1, {}}, {-1, {}}};
  auto& [fitted_reach, fit] = kept[reach == saturation];
  if (reach != fitted_reach) {
    // Against the bare force, the fit's error grows with the cube of the reach.
    const double tolerance = !kIsSingle<T> ? 1e-15 : reach < 3 ? 5e-7 : 1e-7;
    fit = fit_erf_ratio(square(reach), tolerance, SmoothPotential<T>::kMostTerms);
    fitted_reach = reach;
  }
  SmoothPotential<T> smooth{T(constant),
                            T(2 * square(alpha / reach)),
                            alpha * cutoff > saturation,
                            std::max(int(fit.size()) - 1, SmoothPotential<T>::kLeastDegree),
                            {},
                            {}};
  for (size_t k = 0; k < fit.size(); ++k) {
    smooth.coefficients[k] = T(constant * alpha * fit[k]);
    if (k > 0) smooth.slopes[k - 1] = T(constant * alpha * fit[k] * k * 2 * smooth.scale);
  }
  return smooth;
}

}  // namespace torchff::TORCHFF_ISA
