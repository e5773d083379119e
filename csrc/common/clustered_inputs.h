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

TORCHFF_INLINE int64_t mirrored_entry(int64_t types, int64_t entry) {
  return entry % types * types + entry / types;
}

// A list gives a pair in either order, so a table counts through its symmetric part.
template <class T>
TORCHFF_INLINE T symmetric_entry(const T* table, int64_t types, int64_t entry) {
  return (table[entry] + table[mirrored_entry(types, entry)]) / 2;
}

// The checked arguments of two interactions, whose parameters are numbered in one sequence.
template <class T, class Main, class Sparse>
struct ClusteredInputs {
  static constexpr int kParameters = Main::kParameters + Sparse::kParameters;
  static constexpr bool kTyped = Main::kTyped || Sparse::kTyped;
  // What an atom carries: x, y, z and its shares of the parameters.
  static constexpr int kColumns = 3 + Main::kColumns + Sparse::kColumns;

  static TORCHFF_INLINE constexpr Source source(int k) {
    return k < Main::kParameters ? Main::source(k) : Sparse::source(k - Main::kParameters);
  }
  static TORCHFF_INLINE constexpr int column(int k) {
    return 3 + k - (k < Main::kParameters ? 0 : Main::kParameters - Main::kColumns);
  }

  System<T> system;
  const int64_t* atom_types = nullptr;
  int64_t type_count = 0;
  const T* values[kParameters];
  T* d_parameters[kParameters];
  bool wants_parameters = false;

  ClusteredInputs(const Call& call, Results& results, const Main& main, const Sparse& sparse)
      : system(checked_system<T>(call)) {
    for (int k = 0; k < kParameters; ++k) {
      const char* name =
          k < Main::kParameters ? main.names[k] : sparse.names[k - Main::kParameters];
      const bool table = source(k) == Source::kTable;
      if (table && type_count == 0) type_count = checked_table_size(call, name);
      values[k] = table ? checked<T>(call, name, {type_count, type_count})
                        : checked<T>(call, name, {system.atoms});
      d_parameters[k] = results.gradient<T>(name);
      wants_parameters |= results.wants(name);
    }
    if (kTyped) atom_types = checked<int64_t>(call, "atom_types", {system.atoms});
  }
};

}  // namespace torchff::TORCHFF_ISA
