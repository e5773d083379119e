// The terms of four atoms as one, since a driver costs far more to compile than a formula.
#pragma once

#include <algorithm>

#include "common/listed_inputs.h"
#include "valence/couplings.h"
#include "valence/planes.h"

namespace torchff::TORCHFF_ISA {

enum class FourAtomForm { kInPlane, kOutOfPlane, kStretchTorsion, kAngleTorsion };

// A form with fewer parameters repeats its last, whose derivative is then written several times.
template <class T>
struct FourAtomTerm {
  static constexpr int kAtoms = 4, kParameters = StretchTorsion::kParameters;
  static constexpr bool kAllowsPadding = false;

  FourAtomForm form;
  Anharmonic<T, 4> series{};  // of the two bends

  template <class N>
  TORCHFF_INLINE N operator()(const Vec3<N>* links, const N* p, Vec3<N>* d_links, N* dp) const {
    switch (form) {
      case FourAtomForm::kInPlane:
        return padded(InPlaneBend<T>{series}, links, p, d_links, dp);
      case FourAtomForm::kOutOfPlane:
        return padded(OutOfPlaneBend<T>{{series}}, links, p, d_links, dp);
      case FourAtomForm::kStretchTorsion:
        return padded(StretchTorsion(), links, p, d_links, dp);
      default:
        return padded(AngleTorsion(), links, p, d_links, dp);
    }
  }

  void run(const Call& call, Results& results, const char* rows_name,
           std::initializer_list<Parameter> given) const {
    const auto at = [&](size_t k) { return given.begin()[std::min(k, given.size() - 1)]; };
    listed<T>(call, results, *this, rows_name,
              {at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)});
  }

 private:
  template <class Term, class N>
  static TORCHFF_INLINE N padded(const Term& term, const Vec3<N>* links, const N* p,
                                 Vec3<N>* d_links, N* dp) {
    const N energy = term(links, p, d_links, dp);
    TORCHFF_UNROLL
    for (int k = Term::kParameters; k < kParameters; ++k) dp[k] = dp[k - 1];
    return energy;
  }
};

}  // namespace torchff::TORCHFF_ISA
