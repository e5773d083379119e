// The Lennard-Jones energy that the cutoff and the switch remove from a uniform fluid.
#pragma once

#include "vdw/lennard_jones.h"

namespace torchff::TORCHFF_ISA {

// ∫ r^(2 − power) dr over what is removed.
inline double missing_integral(int power, double cutoff, const Switch<double>& fade) {
  double integral = std::pow(cutoff, 3 - power) / (power - 3);
  if (fade.inverse_width == 0) return integral;
  // Three-point Gauss rules in log r. The closed form cancels badly when the switch is narrow.
  constexpr int kPanels = 64;
  const double width = std::log(cutoff / fade.start) / kPanels;
  for (int panel = 0; panel < kPanels; ++panel) {
    for (const int node : {-1, 0, 1}) {
      const double r = fade.start * exp(width * (panel + 0.5 + node * sqrt(0.15)));
      double derivative;
      integral += width * (node ? 5 : 8) / 18 * (1 - fade(r, derivative)) * std::pow(r, 3 - power);
    }
  }
  return integral;
}

// E = Σ ε·(repulsion·σ¹² − attraction·σ⁶) over ordered pairs, with each atom's own pair counted
// twice. That is OpenMM's mean over i ≤ j.
struct Tail {
  static constexpr int kMoments = 13;

  double repulsion, attraction, induction;
  bool geometric;

  // One pair's energy, and its derivatives for σ and ε.
  template <class N>
  TORCHFF_INLINE N pair(const N& sigma, const N& epsilon, N* dp) const {
    const N fifth = square(square(sigma)) * sigma, sixth = fifth * sigma;
    dp[0] = epsilon * fifth * (12 * repulsion * sixth - 6 * attraction);
    dp[1] = sixth * (repulsion * sixth - attraction);
    return epsilon * dp[1];
  }

  // The same from c12, c6 and c4, which stand for 4ε·σ¹² and so on.
  template <class N>
  TORCHFF_INLINE N pair_of_powers(const N* c, N* dp) const {
    dp[0] = repulsion / 4, dp[1] = -attraction / 4, dp[2] = -induction / 4;
    return c[0] * dp[0] + c[1] * dp[1] + c[2] * dp[2];
  }

  // The sum over pairs is one over the moments Σ √ε·σᵏ: by the binomial theorem, under the
  // Lorentz-Berthelot rule. Returns that sum, and writes its derivative for each moment.
  template <class N>
  TORCHFF_INLINE N of_moments(const N* moments, N* d_moments) const {
    N energy = 0;
    for (int k = 0; k < kMoments; ++k) d_moments[k] = 0;
    if (geometric) {
      d_moments[6] = 2 * repulsion * moments[6], d_moments[3] = -2 * attraction * moments[3];
      return repulsion * square(moments[6]) - attraction * square(moments[3]);
    }
    for (int power = 6; power <= 12; power += 6) {
      double weight = (power == 12 ? repulsion : -attraction) / (1 << power);
      for (int k = 0; k <= power; ++k) {
        energy += weight * moments[k] * moments[power - k];
        d_moments[k] += 2 * weight * moments[power - k];
        weight *= double(power - k) / (k + 1);
      }
    }
    return energy;
  }

  // Adds an atom to the moments, and returns the energy of its own pair.
  template <class N>
  TORCHFF_INLINE N add_atom(const N& sigma, const N& epsilon, N* moments) const {
    if (value_of(epsilon) == 0) return 0;
    N dp[2], power = sqrt(epsilon);
    TORCHFF_UNROLL
    for (int k = 0; k < kMoments; ++k) moments[k] += power, power = power * sigma;
    return pair(sigma, epsilon, dp);
  }

  // The whole energy's derivatives for an atom's σ and ε.
  template <class N>
  TORCHFF_INLINE void atom_gradient(const N& sigma, const N& epsilon, const N* d_moments,
                                    N* dp) const {
    const N root = sqrt(epsilon);
    N by_root = 0, slope = 0;
    TORCHFF_UNROLL
    for (int k = kMoments - 1; k >= 0; --k) {
      slope = slope * sigma + by_root;
      by_root = by_root * sigma + d_moments[k];
    }
    pair(sigma, square(root), dp);
    dp[0] += root * slope;
    dp[1] = (2 * root * dp[1] + by_root) * share_derivative(Source::kGeometricMean, root);
  }
};

// For a unit density.
inline Tail make_tail(double cutoff, const Switch<double>& fade, bool geometric) {
  const auto of_power = [&](int power) { return 8 * kPi * missing_integral(power, cutoff, fade); };
  return {of_power(12), of_power(6), of_power(4), geometric};
}

// What scales that. The sum has N(N + 1) terms, and stands for N².
template <class N>
TORCHFF_INLINE N tail_density(int64_t atoms, const Mat3<N>& box) {
  return atoms / (atoms + 1.0) / abs(determinant(box));
}

}  // namespace torchff::TORCHFF_ISA
