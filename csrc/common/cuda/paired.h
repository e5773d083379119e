// The paired driver on a GPU: one pair for each thread.
#pragma once

#include "common/cuda/listed.h"
#include "common/paired_inputs.h"

namespace torchff::TORCHFF_ISA {

// The gradients are summed in a record for each atom.
template <class S>
struct PairedReader : ListedReader<S, 1> {
  int width;
  typename PairedInputs<S>::Array arrays[1 + kMostPairedArrays];

  TORCHFF_DEVICE int64_t at(int64_t atom, int column) const {
    return this->segments[0].at(atom * width + column);
  }
  // The gradient for a row's own value is already in its place.
  TORCHFF_DEVICE void write(const double* sums, int array, int64_t index, Real<S>& place) const {
    const auto& own = arrays[array];
    if (own.width) place = Real<S>(sums[at(index / own.width, own.first + index % own.width)]);
  }
};

template <class S, class Formula>
struct PairKernel {
  using T = Real<S>;
  static constexpr int kColumns = 3 + Formula::kAtomValues, kRowValues = Formula::kRowValues;

  PairedInputs<S> inputs;
  Formula formula;
  PairedReader<S> layout;
  Status status;

  TORCHFF_DEVICE void check_atom(int64_t atom) const { status.is_finite(inputs.system, atom); }

  TORCHFF_DEVICE double run(int64_t row, const Adder<double>& adder, int& system,
                            Mat3<double>& d_basis) const {
    S values[2][kColumns], d_values[2][kColumns], own[kRowValues + 1], d_own[kRowValues + 1];
    TORCHFF_UNROLL
    for (int k = 0; k < kRowValues; ++k) {
      const Column<S>& column = inputs.of_row[k];
      own[k] = column[row];
      if (column.gradient) column.gradient[row * column.stride] = 0;
    }
    int64_t atoms[2];
    const Indices indices{inputs.pairs, inputs.system.frame_atoms, "pairs"};
    if (!load_row<2, true>(inputs.system, indices, inputs.frame_rows, row, status, atoms, system))
      return 0;
    TORCHFF_UNROLL
    for (int k = 0; k < kColumns; ++k)
      values[0][k] = inputs.of_atom[k][atoms[0]], values[1][k] = inputs.of_atom[k][atoms[1]];
    Vec3<S> r = Vec3<S>::load(values[1]) - Vec3<S>::load(values[0]), d_r;
    Vec3<T> steps = inputs.shifts ? Vec3<T>::load(inputs.shifts + 3 * row) : Vec3<T>{};
    if (inputs.system.box) layout.cells[system].to_image(r, steps, inputs.shifts);
    if (!(squared_norm(value_of(r)) <= inputs.cutoff2)) return 0;

    const S energy =
        formula(r, values[0] + 3, values[1] + 3, own, d_r, d_values[0] + 3, d_values[1] + 3, d_own);
    (-d_r).store(d_values[0]), d_r.store(d_values[1]);
    TORCHFF_UNROLL
    for (int k = 0; k < 3 + kWrittenValues<Formula>; ++k) {
      if (!inputs.of_atom[k].gradient) continue;
      adder.add(layout.at(atoms[0], k), result_of(d_values[0][k]));
      adder.add(layout.at(atoms[1], k), result_of(d_values[1][k]));
    }
    TORCHFF_UNROLL
    for (int k = 0; k < kRowValues; ++k) {
      const Column<S>& column = inputs.of_row[k];
      if (column.gradient) column.gradient[row * column.stride] = result_of(d_own[k]);
    }
    if (inputs.d_box)
      d_basis = outer(steps.template as<double>(), result_of(d_r).template as<double>());
    return result_of(energy);
  }
};

template <class S, class Formula>
void run_pairs(const Call& call, Results& results, const Formula& formula,
               std::initializer_list<Values> values) {
  using T = Real<S>;
  Work work(call);
  const PairedInputs<S> inputs(call, results, values);
  const System<T>& system = inputs.system;

  LinkCell<S>* cells = work.allocate<LinkCell<S>>(system.box ? system.systems : 0);
  PairedReader<S> layout{{cells, {}}, 0, {}};
  const ScalarSums scalars = ScalarSums::of(system);
  Outputs<T, 1 + kMostPairedArrays> outputs{scalars, results.energy(), inputs.d_box, {},
                                            {},      results.adds()};
  for (int k = 0; k <= kMostPairedArrays; ++k) {
    const auto& array = layout.arrays[k] = inputs.arrays[k];
    outputs.arrays[k] = array.gradient, outputs.sizes[k] = array.size;
    if (array.gradient) layout.width = std::max(layout.width, array.first + array.width);
  }
  int64_t sum_count = scalars.size();
  layout.segments[0] = Segment::append(sum_count, system.atoms * layout.width);

  const PairKernel<S, Formula> kernel{inputs, formula, layout, work.new_status(system)};
  sum_rows(work, call, kernel, cells, outputs, sum_count);
}

}  // namespace torchff::TORCHFF_ISA
