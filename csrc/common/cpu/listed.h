// The listed driver on the CPU: a term on each row of an index table, one row in each SIMD lane.
#pragma once

#include "common/cpu/listed_blocks.h"
#include "common/cpu/simd_math.h"

namespace torchff::TORCHFF_ISA {

// Evaluates a block whose rows have been gathered.
template <class S, class Term>
struct BlockKernel {
  using T = Real<S>;
  using N = Pack<T>;
  using Number = Like<S, N>;
  using Block = ListedBlock<S, Term::kAtoms>;
  static constexpr int kLinks = Term::kAtoms - 1, kParameters = Term::kParameters;

  const ListedDriver<S>& driver;
  const Term& term;

  void operator()(Block& __restrict block, ListedSums<T>& sums) const {
    ParameterColumn<S>* const columns = block.parameters.data();
    for (int n = 0; n < block.rows.padded; n += N::kLanes) {
      Vec3<Number> links[kLinks], d_links[kLinks];
      TORCHFF_UNROLL
      for (int link = 0; link < kLinks; ++link) links[link] = block.links[link].load(n);
      Number energy;
      if constexpr (kReadsMaps<Term>) {
        energy = term(links, d_links, [&](const Number* coordinates, Number* slopes) {
          return read_maps(block.rows, n, coordinates, slopes, sums.d_shared[0]);
        });
      } else {
        energy = apply(columns, n, links, d_links);
      }
      result_of(energy).store(block.energies + n);
      TORCHFF_UNROLL
      for (int link = 0; link < kLinks; ++link)
        block.links[link].parts[0].store(n, result_of(d_links[link]));
    }
  }

  // Returns the energy of the pack at `n`.
  TORCHFF_INLINE Number apply(ParameterColumn<S>* columns, int n, const Vec3<Number>* links,
                              Vec3<Number>* d_links) const {
    Number p[kParameters], dp[kParameters];
    TORCHFF_UNROLL
    for (int k = 0; k < kParameters; ++k)
      p[k] = from_parts<S>([&](int part)
                               TORCHFF_LAMBDA { return N::load(columns[k].parts[part] + n); });
    const Number energy = term(links, p, d_links, dp);
    TORCHFF_UNROLL
    for (int k = 0; k < kParameters; ++k) {
      for (int part = 0; part < kParts<S>; ++part)
        part_of(dp[k], part).store(columns[k].parts[part] + n);
    }
    return energy;
  }

  // Each lane of the pack at `n` has a map of its own. Spare lanes read none.
  Number read_maps(const RowBlock<Term::kAtoms>& block, int n, const Number* coordinates,
                   Number* slopes, Partial<double>& d_maps) const {
    constexpr int kAxes = Term::kMapAxes;
    const ListedInputs<S>& inputs = driver.inputs;
    const BoundParameter<S>& maps = driver.parameters[0];
    T found[kAxes + 1][kParts<S>][N::kLanes]{};  // the slopes, then the energy
    const int lanes = std::min(N::kLanes, block.count - n);
    TORCHFF_KEEP_LOOP
    for (int lane = 0; lane < lanes; ++lane) {
      const int64_t system = inputs.system.system_of(block.atoms[n + lane][0]);
      const int64_t start = inputs.map_start(system, block.rows[n + lane]);
      S at[kAxes], own[kAxes + 1];
      for (int axis = 0; axis < kAxes; ++axis) at[axis] = coordinates[axis][lane];
      own[kAxes] = term.read(
          maps.values.from(start), inputs.map_size, at, own, maps.gradient,
          [&](int64_t index, const S& weight) { d_maps[start + index] += result_of(weight); });
      for (int k = 0; k <= kAxes; ++k) {
        for (int part = 0; part < kParts<S>; ++part) found[k][part][lane] = part_of(own[k], part);
      }
    }
    const auto column = [&](int k) {
      return from_parts<S>([&](int part) { return N::load(found[k][part]); });
    };
    for (int axis = 0; axis < kAxes; ++axis) slopes[axis] = column(axis);
    return column(kAxes);
  }
};

template <class S, class Term>
void run_rows(const Call& call, Results& results, const Term& term, const char* rows_name,
              const std::array<Parameter, Term::kParameters>& parameters) {
  const ListedDriver<S> driver(call, results, rows_name, TermShape::of<Term>(), parameters.data());
  constexpr int64_t kRowsPerTask = kReadsMaps<Term> ? 64 : 1024;
  driver.template run<Term::kAtoms, Term::kAllowsPadding>(kRowsPerTask,
                                                          BlockKernel<S, Term>{driver, term});
}

}  // namespace torchff::TORCHFF_ISA
