// The listed driver on the CPU: a term on each row of an index table, one row in each SIMD lane.
#pragma once

#include "common/cpu/simd_math.h"
#include "common/cpu/value_checks.h"
#include "common/listed_inputs.h"

namespace torchff::TORCHFF_ISA {

// Walks a range of rows in blocks: gathers a block into columns, evaluates it, and scatters it.
template <class S, class Term>
class ListedTask {
  using T = Real<S>;

 public:
  static constexpr int kAtoms = Term::kAtoms, kLinks = kAtoms - 1, kParameters = Term::kParameters;

  double energy = 0;
  Partial<T> d_coords;
  Mat3<double> d_basis{};
  Partial<double> d_shared[kParameters];  // for parameters that several rows read

  void run(const ListedInputs<S, Term>& inputs, const LinkCell<S>& cell, const Term& term,
           const char* rows_name, Range rows) {
    const Range touched = check_rows(inputs, rows_name, rows);
    if (inputs.d_coords) d_coords = Partial<T>({3 * touched.begin, 3 * touched.end});
    for (int k = 0; k < kParameters; ++k) {
      const BoundParameter<S>& parameter = inputs.parameters[k];
      if (!parameter.gradient) continue;
      if (parameter.source == Source::kRow) {
        std::fill(parameter.gradient + rows.begin, parameter.gradient + rows.end, T(0));
      } else {
        d_shared[k] =
            Partial<double>(is_per_atom(parameter.source) ? touched : Range{0, parameter.size});
      }
    }
    Block block;
    while (rows.size() > 0) {
      choose_rows(inputs, rows, block);
      gather(inputs, block);
      evaluate(inputs, cell, term, block);
      scatter(inputs, block);
    }
  }

 private:
  using N = Pack<T>;
  using Number = Like<S, N>;
  static constexpr int kBlock = 64;

  // Evaluation replaces the parameters with their derivatives, and the links' values with their
  // results.
  struct alignas(64) Block {
    T links[kParts<S>][kLinks][3][kBlock], steps[kLinks][3][kBlock];
    T parameters[kParameters][kParts<S>][kBlock];
    T energies[kBlock];
    int64_t rows[kBlock];
    int count, padded;
  };

  // Returns the range of the atoms that the rows touch.
  static Range check_rows(const ListedInputs<S, Term>& inputs, const char* name, Range rows) {
    int64_t lowest = inputs.system.atoms, highest = -1;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t* atoms = inputs.rows + row * kAtoms;
      if (inputs.is_padding(atoms)) continue;
      for (int a = 0; a < kAtoms; ++a) {
        if (uint64_t(atoms[a]) >= uint64_t(inputs.system.atoms)) {
          refuse_index(name, inputs.system.atoms, atoms[a], row);
        }
        lowest = std::min(lowest, atoms[a]);
        highest = std::max(highest, atoms[a]);
      }
    }
    return highest < 0 ? Range() : Range{lowest, highest + 1};
  }

  // Spare lanes repeat the first row, and are never scattered.
  static void choose_rows(const ListedInputs<S, Term>& inputs, Range& rows, Block& block) {
    int count = 0;
    int64_t row = rows.begin;
    for (; row < rows.end && count < kBlock; ++row) {
      block.rows[count] = row;
      count += !inputs.is_padding(inputs.rows + row * kAtoms);
    }
    rows.begin = row;
    block.count = count;
    block.padded = (count + N::kLanes - 1) / N::kLanes * N::kLanes;
    std::fill(block.rows + count, block.rows + block.padded, block.rows[0]);
  }

  static void gather(const ListedInputs<S, Term>& inputs, Block& block) {
    for (int n = 0; n < block.padded; ++n) {
      const int64_t* atoms = inputs.rows + block.rows[n] * kAtoms;
      for (int link = 0; link < kLinks; ++link) {
        const Vec3<S> d = inputs.coords.template row<T>(atoms[link + 1]) -
                          inputs.coords.template row<T>(atoms[link]);
        for (int part = 0; part < kParts<S>; ++part) {
          for (int axis = 0; axis < 3; ++axis)
            block.links[part][link][axis][n] = part_of(d[axis], part);
        }
      }
    }
    for (int n = 0; inputs.shifts && n < block.padded; ++n) {
      const int64_t* shift = inputs.shifts + 3 * block.rows[n];
      for (int axis = 0; axis < 3; ++axis) block.steps[0][axis][n] = T(shift[axis]);
    }
    for (int k = 0; k < kParameters; ++k)
      gather_parameter(inputs, inputs.parameters[k], block, block.parameters[k]);
  }

  static void gather_parameter(const ListedInputs<S, Term>& inputs,
                               const BoundParameter<S> parameter, const Block& block,
                               T (&column)[kParts<S>][kBlock]) {
    const auto fill = [&](const auto& read) {
      for (int n = 0; n < block.padded; ++n) {
        const S value = read(block.rows[n], inputs.rows + block.rows[n] * kAtoms);
        for (int part = 0; part < kParts<S>; ++part) column[part][n] = part_of(value, part);
      }
    };
    const Reals<S> values = parameter.values;
    const Source source = parameter.source;
    if (source == Source::kRow) {
      fill([&](int64_t row, const int64_t*) { return values[row]; });
    } else if (source == Source::kIntegerRow) {
      fill([&](int64_t row, const int64_t*) { return T(parameter.integers[row]); });
    } else if (source == Source::kTable) {
      fill([&](int64_t, const int64_t* atoms) { return values[inputs.table_index(atoms)]; });
    } else {
      fill([&](int64_t, const int64_t* atoms) { return parameter.combined(atoms); });
    }
  }

  static Vec3<N> load(const T (&columns)[3][kBlock], int n) {
    return {N::load(columns[0] + n), N::load(columns[1] + n), N::load(columns[2] + n)};
  }
  static void store(const Vec3<N>& v, T (&columns)[3][kBlock], int n) {
    v.x.store(columns[0] + n), v.y.store(columns[1] + n), v.z.store(columns[2] + n);
  }
  static Vec3<T> row_of(const T (&columns)[3][kBlock], int n) {
    return {columns[0][n], columns[1][n], columns[2][n]};
  }

  static void evaluate(const ListedInputs<S, Term>& inputs, const LinkCell<S>& cell,
                       const Term& term, Block& block) {
    for (int n = 0; n < block.padded; n += N::kLanes) {
      Vec3<Number> links[kLinks], d_links[kLinks];
      Number p[kParameters], dp[kParameters];
      for (int link = 0; link < kLinks; ++link) {
        links[link] = from_parts<S>([&](int part) { return load(block.links[part][link], n); });
        if (!inputs.system.box) continue;
        Vec3<N> steps = inputs.shifts ? load(block.steps[link], n) : Vec3<N>{};
        cell.to_image(links[link], steps, inputs.shifts);
        store(steps, block.steps[link], n);
      }
      for (int k = 0; k < kParameters; ++k) {
        p[k] = from_parts<S>([&](int part) { return N::load(block.parameters[k][part] + n); });
      }
      result_of(term(links, p, d_links, dp)).store(block.energies + n);
      for (int link = 0; link < kLinks; ++link)
        store(result_of(d_links[link]), block.links[0][link], n);
      for (int k = 0; k < kParameters; ++k) {
        for (int part = 0; part < kParts<S>; ++part)
          part_of(dp[k], part).store(block.parameters[k][part] + n);
      }
    }
  }

  void scatter(const ListedInputs<S, Term>& inputs, const Block& block) {
    double total = 0;
    for (int n = 0; n < block.count; ++n) total += block.energies[n];
    energy += total;

    T* gradient = d_coords.values.data();
    for (int n = 0; inputs.d_coords && n < block.count; ++n) {
      const int64_t* atoms = inputs.rows + block.rows[n] * kAtoms;
      for (int a = 0; a < kAtoms; ++a) {
        T* own = gradient + (3 * atoms[a] - d_coords.range.begin);
        Vec3<T> value = Vec3<T>::load(own);
        if (a > 0) value += row_of(block.links[0][a - 1], n);
        if (a < kLinks) value -= row_of(block.links[0][a], n);
        value.store(own);
      }
    }
    for (int link = 0; inputs.d_box && link < kLinks; ++link) {
      for (int n = 0; n < block.count; ++n) {
        d_basis += outer(row_of(block.steps[link], n).template as<double>(),
                         row_of(block.links[0][link], n).template as<double>());
      }
    }
    for (int k = 0; k < kParameters; ++k) {
      if (inputs.parameters[k].gradient) scatter_parameter(inputs, block, k);
    }
  }

  void scatter_parameter(const ListedInputs<S, Term>& inputs, const Block& block, int k) {
    const BoundParameter<S> parameter = inputs.parameters[k];
    const Source source = parameter.source;
    for (int n = 0; n < block.count; ++n) {
      const int64_t* atoms = inputs.rows + block.rows[n] * kAtoms;
      const S derivative = from_parts<S>([&](int part) { return block.parameters[k][part][n]; });
      if (source == Source::kRow) {
        parameter.gradient[block.rows[n]] = result_of(derivative);
      } else if (source == Source::kTable) {
        d_shared[k].values[inputs.table_index(atoms)] += result_of(derivative);
      } else {
        for (int a = 0; a < 2; ++a) {
          d_shared[k].values[atoms[a] - d_shared[k].range.begin] +=
              parameter.chain(derivative, atoms[a], atoms[1 - a]);
        }
      }
    }
  }
};

template <class S, class Term>
void run_rows(const Call& call, Results& results, const Term& term, const char* rows_name,
              const std::array<Parameter, Term::kParameters>& parameters) {
  const ListedInputs<S, Term> inputs(call, results, rows_name, parameters);
  const auto& system = inputs.system;
  check_finite_coords(system);
  if (inputs.types) check_indices("atom_types", inputs.types, system.atoms, 1, inputs.type_count);
  const Cell<double> cell = call.has("shifts") && system.box
                                ? checked_shift_cell(system.box)
                                : reduce_cell(checked_box(system.box), system.box ? kAllAxes : 0);

  const auto lattice = LinkCell<S>::of(cell, inputs.box);

  constexpr int64_t kRowsPerTask = 1024;
  const auto tasks = map_ranges(inputs.count, kRowsPerTask, [&](Range rows) {
    ListedTask<S, Term> task;
    task.run(inputs, lattice, term, rows_name, rows);
    return task;
  });

  double energy = 0;
  Mat3<double> d_basis{};
  for (const auto& task : tasks) energy += task.energy, d_basis += task.d_basis;
  *results.energy() = energy;
  if (inputs.d_box) lattice.box_gradient(d_basis).store(inputs.d_box);
  const int count = int(tasks.size());
  if (inputs.d_coords) {
    sum_partials(inputs.d_coords, 3 * system.atoms, count,
                 [&](int task) -> auto& { return tasks[task].d_coords; });
  }
  for (int k = 0; k < Term::kParameters; ++k) {
    const BoundParameter<S>& parameter = inputs.parameters[k];
    if (!parameter.gradient || parameter.source == Source::kRow) continue;
    sum_partials(parameter.gradient, parameter.size, count,
                 [&](int task) -> auto& { return tasks[task].d_shared[k]; });
  }
}

}  // namespace torchff::TORCHFF_ISA
