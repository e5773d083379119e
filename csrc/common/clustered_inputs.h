// What the clustered driver evaluates: pair formulas, each bound to the arguments that it reads.
#pragma once

#include <array>

#include "common/pair.h"
#include "common/results.h"

namespace torchff::TORCHFF_ISA {

// The arguments that a formula reads. Formulas with the same sources share the code that does.
template <Source... kSources>
struct PairArguments {
  static constexpr int kParameters = sizeof...(kSources);
  static constexpr bool kTyped = (is_table(kSources) || ...);
  // Values carried for each atom.
  static constexpr int kColumns = (0 + ... + (is_per_atom(kSources) && !is_second(kSources)));

  std::array<const char*, kParameters> names;

  static TORCHFF_INLINE constexpr Source source(int k) {
    constexpr Source kAll[] = {kSources..., Source::kRow};
    return kAll[k];
  }
};

// As `Sparse`, its last parameter must scale the whole formula.
template <class Formula, Source... kSources>
struct PairInteraction : PairArguments<kSources...> {
  using Arguments = PairArguments<kSources...>;

  Formula formula;
};

template <Source... kSources, class Formula>
PairInteraction<Formula, kSources...> interaction(
    const Formula& formula, const std::array<const char*, sizeof...(kSources)>& names) {
  static_assert(sizeof...(kSources) == Formula::kParameters);
  return {{names}, formula};
}

struct NoFormula {};
using NoInteraction = PairInteraction<NoFormula>;

// What a pair kernel sums. Each is compiled apart, and all give the gradient for the coordinates.
enum class Wants { kForcesOnly, kEnergy, kParameters };

// A list gives a pair in either order, so a kTable counts through its symmetric part.
template <class S>
TORCHFF_INLINE S table_entry(Source source, const Reals<S>& table, const TypeTables& shape,
                             int64_t entry) {
  const S own = table[entry], mirrored = table[shape.mirrored(entry)];
  if (source == Source::kTable) return (own + mirrored) * S(0.5);
  return is_second(source) ? mirrored : own;
}

// The gradient for that entry of parameter k's argument, from `summed(parameter, entry)`.
template <class Summed>
TORCHFF_INLINE double table_gradient(Source source, int k, const TypeTables& shape, int64_t entry,
                                     const Summed& summed) {
  const bool ordered = source == Source::kOrderedTable;
  const double total = summed(k, entry) + summed(k + ordered, shape.mirrored(entry));
  return ordered ? total : total / 2;
}

// The checked values of two `PairArguments`, whose parameters are numbered in one sequence.
template <class S, class Main, class Sparse>
struct ClusteredInputs {
  using T = Real<S>;
  static constexpr int kParameters = Main::kParameters + Sparse::kParameters;
  static constexpr bool kTyped = Main::kTyped || Sparse::kTyped;
  // Loops without masks or without the energy save a tenth of a cheap formula's time, and double
  // that of the build. So only the fused nonbonded kernel has them.
  static constexpr bool kHasShortcuts = Sparse::kParameters > 0 && !kIsDual<S>;
  // What an atom carries: x, y, z and its shares of the parameters.
  static constexpr int kColumns = 3 + Main::kColumns + Sparse::kColumns;

  static TORCHFF_INLINE constexpr Source source(int k) {
    return k < Main::kParameters ? Main::source(k) : Sparse::source(k - Main::kParameters);
  }
  static TORCHFF_INLINE constexpr bool has_column(int k) {
    return is_per_atom(source(k)) && !is_second(source(k));
  }
  static TORCHFF_INLINE constexpr int column(int k) {
    int last = 2;
    TORCHFF_UNROLL
    for (int n = 0; n < kParameters; ++n) last += n <= k && has_column(n);
    return last;
  }

  System<T> system;
  Reals<S> coords, given_box;
  const int64_t* atom_types = nullptr;
  TypeTables table_shape;
  Reals<S> values[kParameters];
  T* d_parameters[kParameters];  // null if not wanted, and for the second reading of an argument
  bool wants_parameters = false, adds, geometric;

  TORCHFF_OUTLINE ClusteredInputs(const Call& call, Results& results, const Main& main,
                                  const Sparse& sparse)
      : system(checked_system<T>(call)),
        coords(results.reals<S>("coords")),
        given_box(results.reals<S>("box")),
        adds(results.adds()),
        geometric(call.number_or("geometric", 0) != 0) {
    const auto name_of = [&](int k) {
      return k < Main::kParameters ? main.names[k] : sparse.names[k - Main::kParameters];
    };
    std::vector<const char*> table_names;
    TORCHFF_KEEP_LOOP
    for (int k = 0; k < kParameters; ++k) {
      if (is_table(source(k))) table_names.push_back(name_of(k));
    }
    table_shape = TypeTables::checked_from<T>(call, table_names);
    TORCHFF_KEEP_LOOP
    for (int k = 0; k < kParameters; ++k) {
      const char* name = name_of(k);
      if (is_per_atom(source(k))) checked_by_frame<T>(call, name, {system.frame_atoms});
      values[k] = results.reals<S>(name);
      d_parameters[k] = is_second(source(k)) ? nullptr : results.gradient<T>(name);
      wants_parameters |= results.wants(name);
    }
    if (kTyped) atom_types = checked_by_frame<int64_t>(call, "atom_types", {system.frame_atoms});
  }

  // How two atoms' values combine in this call.
  TORCHFF_INLINE Source rule(int k) const {
    if (source(k) != Source::kEitherMean) return source(k);
    return geometric ? Source::kGeometricMean : Source::kMean;
  }

  // Calls `body(std::integral_constant<Wants, what this call wants>())`.
  template <bool kForcesAlone = kHasShortcuts, class Body>
  void with_wants(const Body& body) const {
    // Second derivatives are nearly always for parameters, and each form takes long to compile.
    if constexpr (!kIsDual<S>) {
      if constexpr (kForcesAlone) {
        if (adds) return body(std::integral_constant<Wants, Wants::kForcesOnly>());
      }
      if (!wants_parameters) return body(std::integral_constant<Wants, Wants::kEnergy>());
    }
    body(std::integral_constant<Wants, Wants::kParameters>());
  }

  // Writes an atom's columns. It is wrapped in double, which adds no error to that of its input.
  TORCHFF_INLINE void load_atom(int64_t atom, const Vec3<int32_t>& wrap,
                                const Mat3<Like<S, double>>& box, S* columns) const {
    (coords.template row<double>(atom) + wrap.as<Like<S, double>>() * box).store(columns);
    TORCHFF_UNROLL
    for (int k = 0; k < kParameters; ++k) {
      if (has_column(k)) columns[column(k)] = to_share(rule(k), values[k][atom]);
    }
  }
};

// Each device's clustered driver defines this.
template <class S, class Main, class Sparse>
void run_clusters(const Call& call, Results& results, const Main& main, const Sparse& sparse);

// Sums `main` and `sparse` over the pairs within the cutoff. `sparse` is for a formula that most
// atoms lack, as water's hydrogens lack Lennard-Jones. Only the CPU can skip it for them.
template <class T, class Main, class Sparse = NoInteraction>
void clustered(const Call& call, Results& results, const Main& main, const Sparse& sparse = {}) {
  with_number<T>(results,
                 [&](auto number) { run_clusters<decltype(number)>(call, results, main, sparse); });
}

}  // namespace torchff::TORCHFF_ISA
