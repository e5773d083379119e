// The listed driver on a GPU: a term on each row of an index table, one row for each thread.
#pragma once

#include "common/cuda/sums.h"
#include "common/listed_inputs.h"

namespace torchff::TORCHFF_ISA {

template <class T>
struct ListedCell {
  Cell<T> cell;
  Mat3<double> transform;
};

// Where the gradients are summed: that for the coordinates, then those for the parameters.
template <class T, int kArrays>
struct ListedReader {
  const ListedCell<T>* frame;
  Segment segments[kArrays];

  TORCHFF_DEVICE double energy(const double* scalars) const { return scalars[kEnergy]; }
  TORCHFF_DEVICE Mat3<double> d_box(const double* scalars) const {
    return transpose(frame->transform) * Mat3<double>::load(scalars + kBoxSums);
  }
  // The gradient for a row's own parameter is already in its place.
  TORCHFF_DEVICE void write(const double* sums, int array, int64_t index, T& place) const {
    if (segments[array].copies) place = T(segments[array].total(sums, index));
  }
};

template <class T>
__global__ void prepare_rows(const T* box, bool shifted, ListedCell<T>* frame, double* sums,
                             int64_t sum_count, Status status) {
  clear(sums, sum_count);
  if (thread_index() != 0) return;
  *status.failed = 0;
  Cell<double> cell;
  if (shifted) {
    cell = periodic_rows(load_box(box, kAllAxes), kAllAxes);
    if (!is_finite(cell.basis)) status.fail_box(box);
  } else if (box) {
    cell = reduce_cell(status.checked_box(box), kAllAxes);
  }
  *frame = {cell.as<T>(), cell.transform};
}

template <class T, class Term>
struct RowKernel {
  static constexpr int kAtoms = Term::kAtoms, kLinks = kAtoms - 1, kParameters = Term::kParameters;

  ListedInputs<T, Term> inputs;
  Term term;
  Indices atom_indices, type_indices;
  ListedReader<T, 1 + kParameters> layout;
  Status status;

  TORCHFF_DEVICE void check_atom(int64_t atom) const {
    status.is_finite(inputs.system.coords, atom);
    if (inputs.types) status.in_range(type_indices, inputs.types[atom], atom);
  }

  TORCHFF_DEVICE double run(int64_t row, const Adder<double>& adder, Mat3<double>& d_basis) const {
    int64_t atoms[kAtoms];
    if (!load_row(row, atoms)) return 0;
    const Cell<T>& cell = layout.frame->cell;
    const T* coords = inputs.system.coords;
    Vec3<T> links[kLinks], steps[kLinks]{}, d_links[kLinks];
    TORCHFF_UNROLL
    for (int link = 0; link < kLinks; ++link) {
      links[link] =
          Vec3<T>::load(coords + 3 * atoms[link + 1]) - Vec3<T>::load(coords + 3 * atoms[link]);
      if (inputs.shifts) {
        steps[link] = Vec3<T>::load(inputs.shifts + 3 * row);
        links[link] += steps[link] * cell.basis;
      } else if (inputs.system.box) {
        steps[link] = cell.to_nearest_image(links[link]);
      }
    }
    T p[kParameters], dp[kParameters];
    TORCHFF_UNROLL
    for (int k = 0; k < kParameters; ++k) p[k] = parameter_of(inputs.parameters[k], row, atoms);
    const T energy = term(links, p, d_links, dp);

    TORCHFF_UNROLL
    for (int a = 0; a < kAtoms; ++a) {
      Vec3<T> gradient{};
      if (a > 0) gradient += d_links[a - 1];
      if (a < kLinks) gradient -= d_links[a];
      TORCHFF_UNROLL
      for (int axis = 0; axis < 3; ++axis) {
        if (inputs.d_coords) adder.add(layout.segments[0].at(3 * atoms[a] + axis), gradient[axis]);
      }
      if (a < kLinks && inputs.d_box) {
        d_basis += outer(steps[a].template as<double>(), d_links[a].template as<double>());
      }
    }
    TORCHFF_UNROLL
    for (int k = 0; k < kParameters; ++k) add_parameter(k, row, atoms, dp[k], adder);
    return energy;
  }

 private:
  // False for a row that is padding, or is not safe to follow.
  TORCHFF_DEVICE bool load_row(int64_t row, int64_t* atoms) const {
    TORCHFF_UNROLL
    for (int a = 0; a < kAtoms; ++a) atoms[a] = inputs.rows[row * kAtoms + a];
    if (inputs.is_padding(atoms)) {
      TORCHFF_UNROLL
      for (const BoundParameter<T>& parameter : inputs.parameters) {
        if (parameter.gradient && parameter.source == Source::kRow) parameter.gradient[row] = 0;
      }
      return false;
    }
    TORCHFF_UNROLL
    for (int a = 0; a < kAtoms; ++a) {
      if (!status.in_range(atom_indices, atoms[a], row)) return false;
      if (inputs.types && !status.in_range(type_indices, inputs.types[atoms[a]], atoms[a]))
        return false;
    }
    return true;
  }

  TORCHFF_DEVICE T parameter_of(const BoundParameter<T>& parameter, int64_t row,
                                const int64_t* atoms) const {
    if (parameter.source == Source::kRow) return parameter.values[row];
    if (parameter.source == Source::kIntegerRow) return T(parameter.integers[row]);
    if (parameter.source == Source::kTable) return parameter.values[inputs.table_index(atoms)];
    return parameter.combined(atoms);
  }

  TORCHFF_DEVICE void add_parameter(int k, int64_t row, const int64_t* atoms, T derivative,
                                    const Adder<double>& adder) const {
    const BoundParameter<T>& parameter = inputs.parameters[k];
    const Segment& segment = layout.segments[1 + k];
    if (!parameter.gradient) return;
    if (parameter.source == Source::kRow) {
      parameter.gradient[row] = derivative;
    } else if (parameter.source == Source::kTable) {
      adder.add(segment.at(inputs.table_index(atoms), row), derivative);
    } else {
      adder.add(segment.at(atoms[0]), parameter.chain(derivative, atoms[0], atoms[1]));
      adder.add(segment.at(atoms[1]), parameter.chain(derivative, atoms[1], atoms[0]));
    }
  }
};

template <class Kernel>
__global__ void __launch_bounds__(kBlockSize)
    listed_rows(const __grid_constant__ Kernel kernel, Adder<double> adder) {
  TORCHFF_EACH_ITEM(atom, kernel.inputs.system.atoms) kernel.check_atom(atom);
  double energy = 0;
  Mat3<double> d_basis{};
  TORCHFF_EACH_ITEM(row, kernel.inputs.count) energy += kernel.run(row, adder, d_basis);
  if (warp_index() * kWarpSize >= kernel.inputs.count) return;
  adder.add_over_warp(kEnergy, warp_index(), energy);
  if (kernel.inputs.d_box) adder.add_box_over_warp(warp_index(), d_basis);
}

template <class T, class Term>
void listed(const Call& call, Results& results, const Term& term, const char* rows_name,
            const std::array<Parameter, Term::kParameters>& parameters) {
  constexpr int kArrays = 1 + Term::kParameters;
  Work work(call);
  const ListedInputs<T, Term> inputs(call, results, rows_name, parameters);
  const System<T>& system = inputs.system;

  ListedCell<T>* frame = work.allocate<ListedCell<T>>(1);
  ListedReader<T, kArrays> layout{frame, {}};
  Outputs<T, kArrays> outputs{
      results.energy(), inputs.d_box, {inputs.d_coords}, {3 * system.atoms}};
  int64_t sum_count = kScalarSums;
  if (inputs.d_coords) layout.segments[0] = Segment::append(sum_count, 3 * system.atoms);
  for (int k = 0; k < Term::kParameters; ++k) {
    const BoundParameter<T>& parameter = inputs.parameters[k];
    outputs.arrays[1 + k] = parameter.gradient, outputs.sizes[1 + k] = parameter.size;
    if (!parameter.gradient || parameter.source == Source::kRow) continue;
    layout.segments[1 + k] =
        Segment::append(sum_count, parameter.size, parameter.source == Source::kTable);
  }

  double* sums = work.allocate<double>(sum_count);
  const Status status = work.new_status();
  using Kernel = RowKernel<T, Term>;
  const Kernel kernel{inputs,
                      term,
                      {inputs.rows, system.atoms, rows_name},
                      {inputs.types, inputs.type_count, "atom_types"},
                      layout,
                      status};
  work.over_items(prepare_rows<T>, sum_count, system.box, system.box && call.has("shifts"), frame,
                  sums, sum_count, status);
  accumulate(work, sums, sum_count, [&](const Adder<double>& adder) {
    work.over_items(listed_rows<Kernel>, std::max(inputs.count, system.atoms), kernel, adder);
  });
  finish(work, outputs, layout, sums, status);
}

}  // namespace torchff::TORCHFF_ISA
