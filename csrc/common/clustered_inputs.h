// What the clustered driver evaluates: pair formulas, each bound to the arguments that it reads.
#pragma once

#include <array>

#include "common/checks.h"
#include "common/pair.h"

namespace torchff::TORCHFF_ISA {

// The sources are all kTable or all per atom. The last parameter scales the whole formula.
template <class Formula, Source... kSources>
struct PairInteraction {
  static constexpr int kParameters = sizeof...(kSources);
  static constexpr bool kTyped = ((kSources == Source::kTable) || ...);
  static constexpr int kColumns = kTyped ? 0 : kParameters;  // values carried for each atom

  Formula formula;
  std::array<const char*, kParameters> names;

  static TORCHFF_INLINE constexpr Source source(int k) {
    constexpr Source kAll[] = {kSources..., Source::kRow};
    return kAll[k];
  }
};

template <Source... kSources, class Formula>
PairInteraction<Formula, kSources...> interaction(
    const Formula& formula, const std::array<const char*, sizeof...(kSources)>& names) {
  static_assert(sizeof...(kSources) == Formula::kParameters);
  return {formula, names};
}

struct NoFormula {};
using NoInteraction = PairInteraction<NoFormula>;

}  // namespace torchff::TORCHFF_ISA
