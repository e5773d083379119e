// The listed driver on a GPU: a term on each row of an index table, one row for each thread.
#pragma once

#include "common/cuda/sums.h"
#include "common/listed_inputs.h"

namespace torchff::TORCHFF_ISA {

// Where the gradients are summed: that for the coordinates, then those for the parameters.
template <class S, int kArrays>
struct ListedReader {
  using T = Real<S>;
  using Scalar = double;

  const LinkCell<S>* cells;  // for each system, if there is a box
  Segment segments[kArrays];

  TORCHFF_DEVICE double energy(int64_t, const double* scalars) const { return scalars[kEnergy]; }
  TORCHFF_DEVICE Mat3<double> d_box(int64_t system, const double* scalars) const {
    return cells[system].box_gradient(Mat3<double>::load(scalars + kBoxSums));
  }
  // The gradient for a row's own parameter is already in its place.
  TORCHFF_DEVICE void write(const double* sums, int array, int64_t index, T& place) const {
    if (segments[array].copies) place = T(segments[array].total(sums, index));
  }
};

template <class S>
__global__ void prepare_rows(Batch batch, Reals<S> boxes, bool shifted, LinkCell<S>* cells,
                             double* sums, int64_t sum_count, Status status) {
  clear(sums, sum_count);
  status.begin(batch, [&](int64_t system) {
    const Reals<S> given = boxes.from(9 * system);
    const Real<S>* box = given.parts[0];
    if (!box) return;
    const Cell<double> cell = shifted ? periodic_rows(load_box(box, kAllAxes), kAllAxes)
                                      : reduce_cell(status.checked_box(box), kAllAxes);
    if (!is_finite(cell.basis)) status.fail_box(box);
    cells[system] = LinkCell<S>::of(cell, given);
  });
}

// A row's atoms, numbered through all the frames. False if it is padding, or is not safe to follow.
template <int kAtoms, bool kAllowsPadding>
TORCHFF_DEVICE bool load_row(const Batch& batch, const Indices& table, int64_t frame_rows,
                             int64_t row, const Status& status, int64_t* atoms, int& system) {
  const int64_t frame = batch.frames > 1 ? row / frame_rows : 0, given = row - frame * frame_rows;
  TORCHFF_UNROLL
  for (int a = 0; a < kAtoms; ++a) atoms[a] = table.values[given * kAtoms + a];
  if (kAllowsPadding && (atoms[0] | atoms[1]) < 0) return false;
  TORCHFF_UNROLL
  for (int a = 0; a < kAtoms; ++a) {
    if (!status.in_range(table, atoms[a], given)) return false;
    atoms[a] += frame * batch.frame_atoms;
    if (a == 0) system = int(batch.offsets ? batch.system_of(atoms[0]) : frame);
    if (a > 0 && batch.offsets && !batch.holds(system, atoms[a])) {
      status.fail(Problem::kMixedRow, table.name, atoms[0], atoms[a], row);
      return false;
    }
  }
  return true;
}

template <class S, class Term>
struct RowKernel {
  using T = Real<S>;
  static constexpr int kAtoms = Term::kAtoms, kLinks = kAtoms - 1, kParameters = Term::kParameters;

  ListedInputs<S> inputs;
  std::array<BoundParameter<S>, kParameters> parameters;
  Term term;
  Indices atom_indices, table_indices;  // the second pick types, or maps
  ListedReader<S, 1 + kParameters> layout;
  Status status;

  TORCHFF_DEVICE void check_atom(int64_t atom) const {
    status.is_finite(inputs.system, atom);
    if (inputs.types) status.in_range(table_indices, inputs.types[atom], atom);
  }

  TORCHFF_DEVICE double run(int64_t row, const Adder<double>& adder, int& system,
                            Mat3<double>& d_basis) const {
    int64_t atoms[kAtoms];
    if (!load(row, atoms, system)) return 0;
    Vec3<S> links[kLinks], d_links[kLinks];
    Vec3<T> steps[kLinks]{};
    TORCHFF_UNROLL
    for (int link = 0; link < kLinks; ++link) {
      links[link] = inputs.coords.template row<T>(atoms[link + 1]) -
                    inputs.coords.template row<T>(atoms[link]);
      if (inputs.shifts) steps[link] = Vec3<T>::load(inputs.shifts + 3 * row);
      if (inputs.system.box) layout.cells[system].to_image(links[link], steps[link], inputs.shifts);
    }
    const T energy = result_of(apply(system, row, atoms, links, d_links, adder));

    TORCHFF_UNROLL
    for (int a = 0; a < kAtoms; ++a) {
      Vec3<T> gradient{};
      if (a > 0) gradient += result_of(d_links[a - 1]);
      if (a < kLinks) gradient -= result_of(d_links[a]);
      TORCHFF_UNROLL
      for (int axis = 0; axis < 3; ++axis) {
        if (inputs.d_coords) adder.add(layout.segments[0].at(3 * atoms[a] + axis), gradient[axis]);
      }
      if (a < kLinks && inputs.d_box) {
        d_basis +=
            outer(steps[a].template as<double>(), result_of(d_links[a]).template as<double>());
      }
    }
    return energy;
  }

 private:
  // Returns the energy, and adds the gradients for the parameters.
  TORCHFF_DEVICE S apply(int system, int64_t row, const int64_t* atoms, const Vec3<S>* links,
                         Vec3<S>* d_links, const Adder<double>& adder) const {
    if constexpr (kReadsMaps<Term>) {
      const BoundParameter<S>& maps = parameters[0];
      const int64_t start = inputs.map_start(system, row);
      const auto add = [&](int64_t index, const S& weight) {
        adder.add(layout.segments[1].at(start + index, row), result_of(weight));
      };
      return term(links, d_links, [&](const S* at, S* slopes) {
        return term.read(maps.values.from(start), inputs.map_size, at, slopes, maps.gradient, add);
      });
    } else {
      S p[kParameters], dp[kParameters];
      TORCHFF_UNROLL
      for (int k = 0; k < kParameters; ++k) p[k] = parameter_of(parameters[k], system, row, atoms);
      const S energy = term(links, p, d_links, dp);
      TORCHFF_UNROLL
      for (int k = 0; k < kParameters; ++k) add_parameter(k, system, row, atoms, dp[k], adder);
      return energy;
    }
  }

  TORCHFF_DEVICE bool load(int64_t row, int64_t* atoms, int& system) const {
    if (!load_row<kAtoms, Term::kAllowsPadding>(inputs.system, atom_indices, inputs.frame_rows, row,
                                                status, atoms, system)) {
      TORCHFF_UNROLL
      for (const BoundParameter<S>& parameter : parameters) {
        if (parameter.gradient && parameter.source == Source::kRow) parameter.gradient[row] = 0;
      }
      return false;
    }
    TORCHFF_UNROLL
    for (int a = 0; a < kAtoms; ++a) {
      if (inputs.types && !status.in_range(table_indices, inputs.types[atoms[a]], atoms[a]))
        return false;
    }
    return !kReadsMaps<Term> || status.in_range(table_indices, inputs.maps[row], row);
  }

  TORCHFF_DEVICE S parameter_of(const BoundParameter<S>& parameter, int system, int64_t row,
                                const int64_t* atoms) const {
    if (parameter.source == Source::kRow) return parameter.values[row];
    if (parameter.source == Source::kIntegerRow) return T(parameter.integers[row]);
    if (parameter.source == Source::kTable)
      return parameter.values[inputs.table_index(system, atoms)];
    return parameter.combined(atoms);
  }

  TORCHFF_DEVICE void add_parameter(int k, int system, int64_t row, const int64_t* atoms,
                                    const S& derivative, const Adder<double>& adder) const {
    const BoundParameter<S>& parameter = parameters[k];
    const Segment& segment = layout.segments[1 + k];
    if (!parameter.gradient) return;
    if (parameter.source == Source::kRow) {
      parameter.gradient[row] = result_of(derivative);
    } else if (parameter.source == Source::kTable) {
      adder.add(segment.at(inputs.table_index(system, atoms), row), result_of(derivative));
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
  TORCHFF_EACH_ITEM_IN_WARPS(row, kernel.inputs.count) {
    int system = 0;
    Mat3<double> d_basis{};
    const double energy = row < kernel.inputs.count ? kernel.run(row, adder, system, d_basis) : 0;
    adder.add_over_warp(system, kEnergy, warp_index(), energy);
    if (kernel.inputs.d_box) adder.add_box_over_warp(system, warp_index(), d_basis);
  }
}

// Runs a kernel over all rows, and writes the call's results.
template <class S, class Kernel, class Gradients>
void sum_rows(Work& work, const Call& call, const Kernel& kernel, LinkCell<S>* cells,
              const Gradients& outputs, int64_t sum_count) {
  const auto& inputs = kernel.inputs;
  double* sums = work.allocate<double>(sum_count);
  work.over_items(prepare_rows<S>, sum_count, Batch(inputs.system), inputs.box, call.has("shifts"),
                  cells, sums, sum_count, kernel.status);
  accumulate(work, sums, sum_count, outputs.scalars, [&](const Adder<double>& adder) {
    work.over_items(listed_rows<Kernel>, std::max(inputs.count, inputs.system.atoms), kernel,
                    adder);
  });
  finish(work, outputs, kernel.layout, sums, kernel.status);
}

template <class S, class Term>
void run_rows(const Call& call, Results& results, const Term& term, const char* rows_name,
              const std::array<Parameter, Term::kParameters>& declared) {
  using T = Real<S>;
  constexpr int kArrays = 1 + Term::kParameters;
  Work work(call);
  std::array<BoundParameter<S>, Term::kParameters> parameters;
  const ListedInputs<S> inputs(call, results, rows_name, TermShape::of<Term>(), declared.data(),
                               parameters.data());
  const System<T>& system = inputs.system;

  LinkCell<S>* cells = work.allocate<LinkCell<S>>(system.box ? system.systems : 0);
  ListedReader<S, kArrays> layout{cells, {}};
  const ScalarSums scalars = ScalarSums::of(system);
  Outputs<T, kArrays> outputs{scalars,           results.energy(),   inputs.d_box,
                              {inputs.d_coords}, {3 * system.atoms}, results.adds()};
  int64_t sum_count = scalars.size();
  if (inputs.d_coords) layout.segments[0] = Segment::append(sum_count, 3 * system.atoms);
  for (int k = 0; k < Term::kParameters; ++k) {
    const BoundParameter<S>& parameter = parameters[k];
    outputs.arrays[1 + k] = parameter.gradient, outputs.sizes[1 + k] = parameter.size;
    if (!parameter.gradient || parameter.source == Source::kRow) continue;
    layout.segments[1 + k] =
        Segment::append(sum_count, parameter.size, parameter.source == Source::kTable);
  }

  Indices table_indices{inputs.types, inputs.tables.types, "atom_types"};
  if (kReadsMaps<Term>) table_indices.values = inputs.maps, table_indices.name = "maps";
  const Indices atom_indices{inputs.rows, system.frame_atoms, rows_name};
  const Status status = work.new_status(system);
  const RowKernel<S, Term> kernel{inputs,        parameters, term,  atom_indices,
                                  table_indices, layout,     status};
  sum_rows(work, call, kernel, cells, outputs, sum_count);
}

}  // namespace torchff::TORCHFF_ISA
