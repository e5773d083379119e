// All of the CPU's listed driver that does not depend on the formula, so that terms share its code:
// it gathers blocks of rows into columns, and scatters what a term makes of them.
#pragma once

#include "common/cpu/row_blocks.h"

namespace torchff::TORCHFF_ISA {

// A vector for each row of a block.
template <class T>
struct VectorColumns {
  T values[3][kRowsPerBlock];

  TORCHFF_INLINE Vec3<Pack<T>> load(int n) const {
    return {Pack<T>::load(values[0] + n), Pack<T>::load(values[1] + n),
            Pack<T>::load(values[2] + n)};
  }
  TORCHFF_INLINE void store(int n, const Vec3<Pack<T>>& v) {
    v.x.store(values[0] + n), v.y.store(values[1] + n), v.z.store(values[2] + n);
  }
  TORCHFF_INLINE Vec3<T> operator[](int n) const {
    return {values[0][n], values[1][n], values[2][n]};
  }
};

template <class S>
struct LinkColumns {
  VectorColumns<Real<S>> parts[kParts<S>], steps;

  TORCHFF_INLINE auto load(int n) const {
    return from_parts<S>([&](int part) TORCHFF_LAMBDA { return parts[part].load(n); });
  }

  // `cells` has one for each system. If `shifted`, the steps are given.
  TORCHFF_OUTLINE void to_images(const LinkCell<S>* cells, const RowRuns& block, bool shifted) {
    using T = Real<S>;
    using N = Pack<T>;
    static constexpr T kLaneNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    for (int n = 0, run = 0; n < block.padded; n += N::kLanes) {
      while (block.runs[run + 1].begin <= n) ++run;
      const auto given_link = load(n);
      const Vec3<N> given_steps = shifted ? steps.load(n) : Vec3<N>{};
      // Each run that reaches the pack overwrites the lanes from its own first one on.
      for (int r = run; r < block.run_count && block.runs[r].begin < n + N::kLanes; ++r) {
        auto link = given_link;
        Vec3<N> own_steps = given_steps;
        cells[block.runs[r].system].to_image(link, own_steps, shifted);
        if (r > run) {
          const auto own = N(T(block.runs[r].begin - n)) <= N::load(kLaneNumbers);
          link = select(own, link, load(n)), own_steps = select(own, own_steps, steps.load(n));
        }
        TORCHFF_UNROLL
        for (int part = 0; part < kParts<S>; ++part) parts[part].store(n, part_of(link, part));
        steps.store(n, own_steps);
      }
    }
  }
};

template <class S>
struct ParameterColumn {
  Real<S> parts[kParts<S>][kRowsPerBlock];
};

// A term replaces the parameters with their derivatives, and the links' values with their results.
template <class S, int kAtoms>
struct alignas(64) ListedBlock {
  LinkColumns<S> links[kAtoms - 1];
  Real<S> energies[kRowsPerBlock];
  RowBlock<kAtoms> rows;
  Buffer<ParameterColumn<S>> parameters;
};

// What one task adds up.
template <class T>
struct ListedSums {
  Partial<double> energies;
  Partial<T> d_coords;
  Partial<Mat3<double>> d_basis;
  std::vector<Partial<double>> d_shared;  // for parameters that several rows read
};

template <class S>
TORCHFF_OUTLINE std::vector<LinkCell<S>> checked_cells(const System<Real<S>>& system,
                                                       const Reals<S>& box, bool shifted) {
  std::vector<LinkCell<S>> cells(system.box ? system.systems : 0);
  for_ranges(cells.size(), 256, [&](Range own) {
    for (int64_t s = own.begin; s < own.end; ++s) {
      const Cell<double> cell = shifted ? checked_shift_cell(system.box_of(s))
                                        : reduce_cell(checked_box(system.box_of(s)), kAllAxes);
      cells[s] = LinkCell<S>::of(cell, box.from(9 * s));
    }
  });
  return cells;
}

template <class S>
class ListedDriver {
  using T = Real<S>;
  using Sums = ListedSums<T>;

 public:
  std::vector<BoundParameter<S>> parameters;
  const ListedInputs<S> inputs;

  TORCHFF_OUTLINE ListedDriver(const Call& call, Results& results, const char* rows_name,
                               TermShape term, const Parameter* declared)
      : parameters(term.parameters),
        inputs(call, results, rows_name, term, declared, parameters.data()),
        results_(results),
        rows_name_(rows_name),
        columns_(term.reads_maps ? 0 : term.parameters),
        adds_(results.adds()) {
    const System<T>& system = inputs.system;
    check_atoms(system);
    if (inputs.types)
      check_indices("atom_types", inputs.types, system.atoms, 1, inputs.tables.types);
    if (inputs.maps) check_indices("maps", inputs.maps, inputs.count, 1, inputs.tables.types);
    cells_ = checked_cells(system, inputs.box, call.has("shifts"));
  }

  // Writes the call's results.
  template <int kAtoms, bool kAllowsPadding>
  TORCHFF_OUTLINE void run(int64_t rows_per_task,
                           FunctionRef<void(ListedBlock<S, kAtoms>&, Sums&)> evaluate) const {
    const RowTable<kAtoms, kAllowsPadding> table{inputs.system, rows_name_, inputs.rows,
                                                 inputs.frame_rows};
    finish(map_ranges(inputs.count, rows_per_task, [&](Range rows) {
      Sums sums = zero_sums(rows, table.check(rows));
      ListedBlock<S, kAtoms> block;
      block.parameters = Buffer<ParameterColumn<S>>(columns_);
      while (rows.size() > 0) {
        rows = table.take(rows, kNativeLanes<T>, block.rows);
        gather(block);
        evaluate(block, sums);
        scatter(block, sums);
      }
      return sums;
    }));
  }

 private:
  Results& results_;
  const char* rows_name_;
  const int columns_;
  const bool adds_;                 // then no energy is wanted
  std::vector<LinkCell<S>> cells_;  // for each system, if there is a box

  TORCHFF_OUTLINE Sums zero_sums(Range rows, Range atoms) const {
    Range systems;
    if (atoms.size())
      systems = {inputs.system.system_of(atoms.begin), inputs.system.system_of(atoms.end - 1) + 1};
    Sums sums;
    sums.energies = Partial<double>(systems);
    if (inputs.d_box) sums.d_basis = Partial<Mat3<double>>(systems);
    if (inputs.d_coords) sums.d_coords = Partial<T>({3 * atoms.begin, 3 * atoms.end});
    sums.d_shared = std::vector<Partial<double>>(parameters.size());
    const int64_t stride = inputs.tables.stride;
    for (size_t k = 0; k < parameters.size(); ++k) {
      const BoundParameter<S>& parameter = parameters[k];
      if (!parameter.gradient) continue;
      if (parameter.source == Source::kRow) {
        std::fill(parameter.gradient + rows.begin, parameter.gradient + rows.end, T(0));
      } else {
        const Range entries =
            stride ? Range{systems.begin * stride, systems.end * stride} : Range{0, parameter.size};
        sums.d_shared[k] = Partial<double>(is_per_atom(parameter.source) ? atoms : entries);
      }
    }
    return sums;
  }

  template <int kAtoms>
  void gather(ListedBlock<S, kAtoms>& block) const {
    const RowBlock<kAtoms>& rows = block.rows;
    for (int n = 0; n < rows.padded; ++n) {
      const int64_t* atoms = rows.atoms[n];
      for (int link = 0; link + 1 < kAtoms; ++link) {
        const Vec3<S> d = inputs.coords.template row<T>(atoms[link + 1]) -
                          inputs.coords.template row<T>(atoms[link]);
        for (int part = 0; part < kParts<S>; ++part) {
          for (int axis = 0; axis < 3; ++axis)
            block.links[link].parts[part].values[axis][n] = part_of(d[axis], part);
        }
      }
    }
    for (int n = 0; inputs.shifts && n < rows.padded; ++n) {
      const int64_t* shift = inputs.shifts + 3 * rows.rows[n];
      for (int axis = 0; axis < 3; ++axis) block.links[0].steps.values[axis][n] = T(shift[axis]);
    }
    for (int link = 0; inputs.system.box && link + 1 < kAtoms; ++link)
      block.links[link].to_images(cells_.data(), rows, inputs.shifts);
    for (int k = 0; k < columns_; ++k) gather_parameter(parameters[k], rows, block.parameters[k]);
  }

  template <int kAtoms>
  void gather_parameter(const BoundParameter<S> parameter, const RowBlock<kAtoms>& block,
                        ParameterColumn<S>& __restrict column) const {
    const auto put = [&](int n, const S& value) {
      for (int part = 0; part < kParts<S>; ++part) column.parts[part][n] = part_of(value, part);
    };
    const Reals<S> values = parameter.values;
    const Source source = parameter.source;
    if (source == Source::kRow && block.is_consecutive()) {
      for (int part = 0; part < kParts<S>; ++part)
        std::memcpy(column.parts[part], values.parts[part] + block.rows[0], sizeof column.parts[0]);
    } else if (source == Source::kRow) {
      for (int n = 0; n < block.padded; ++n) put(n, values[block.rows[n]]);
    } else if (source == Source::kIntegerRow) {
      for (int n = 0; n < block.padded; ++n) put(n, T(parameter.integers[block.rows[n]]));
    } else if (source == Source::kTable) {
      block.for_rows([&](int64_t system, int n) {
        put(n, values[inputs.table_index(system, block.atoms[n])]);
      });
      for (int n = block.count; n < block.padded; ++n) put(n, S(1));
    } else if (source == Source::kProduct) {
      for (int n = 0; n < block.padded; ++n)
        put(n, values[block.atoms[n][0]] * values[block.atoms[n][1]]);
    } else {
      for (int n = 0; n < block.padded; ++n) put(n, parameter.combined(block.atoms[n]));
    }
  }

  template <int kAtoms>
  void scatter(const ListedBlock<S, kAtoms>& block, Sums& sums) const {
    const RowBlock<kAtoms>& rows = block.rows;
    for (const auto* run = rows.runs; !adds_ && run < rows.runs + rows.run_count; ++run) {
      double total = 0;
      for (int n = run->begin; n < run[1].begin; ++n) total += block.energies[n];
      sums.energies[run->system] += total;
    }

    T* gradient = sums.d_coords.values.data();
    for (int n = 0; inputs.d_coords && n < rows.count; ++n) {
      const int64_t* atoms = rows.atoms[n];
      for (int a = 0; a < kAtoms; ++a) {
        T* own = gradient + (3 * atoms[a] - sums.d_coords.range.begin);
        Vec3<T> value = Vec3<T>::load(own);
        if (a > 0) value += block.links[a - 1].parts[0][n];
        if (a + 1 < kAtoms) value -= block.links[a].parts[0][n];
        value.store(own);
      }
    }
    for (int link = 0; inputs.d_box && link + 1 < kAtoms; ++link)
      scatter_steps(block.links[link], rows, sums.d_basis);
    for (int k = 0; k < columns_; ++k) {
      if (parameters[k].gradient)
        scatter_parameter(parameters[k], rows, block.parameters[k], sums.d_shared[k]);
    }
  }

  static TORCHFF_OUTLINE void scatter_steps(const LinkColumns<S>& link, const RowRuns& block,
                                            Partial<Mat3<double>>& d_basis) {
    for (const auto* run = block.runs; run < block.runs + block.run_count; ++run) {
      Mat3<double> total = d_basis[run->system];
      for (int n = run->begin; n < run[1].begin; ++n)
        total += outer(link.steps[n].template as<double>(), link.parts[0][n].template as<double>());
      d_basis[run->system] = total;
    }
  }

  template <int kAtoms>
  void scatter_parameter(const BoundParameter<S> parameter, const RowBlock<kAtoms>& block,
                         const ParameterColumn<S>& column, Partial<double>& d_shared) const {
    const Source source = parameter.source;
    if (source == Source::kRow && block.is_consecutive()) {
      const auto& results = column.parts[kParts<S> - 1];
      std::memcpy(parameter.gradient + block.rows[0], results, sizeof results);
      return;
    }
    block.for_rows([&](int64_t system, int n) {
      const int64_t* atoms = block.atoms[n];
      const S derivative = from_parts<S>([&](int part) { return column.parts[part][n]; });
      if (source == Source::kRow) {
        parameter.gradient[block.rows[n]] = result_of(derivative);
      } else if (source == Source::kTable) {
        d_shared[inputs.table_index(system, atoms)] += result_of(derivative);
      } else {
        for (int a = 0; a < 2; ++a)
          d_shared[atoms[a]] += parameter.chain(derivative, atoms[a], atoms[1 - a]);
      }
    });
  }

  TORCHFF_OUTLINE void finish(const std::vector<Sums>& tasks) const {
    const System<T>& system = inputs.system;
    const int count = int(tasks.size());
    sum_partials(results_.energy(), system.systems, count,
                 [&](int task) -> auto& { return tasks[task].energies; });
    for (int64_t s = 0; inputs.d_box && s < system.systems; ++s) {
      Mat3<double> d_basis{};
      for (const Sums& task : tasks) {
        if (task.d_basis.range.holds(s)) d_basis += task.d_basis[s];
      }
      cells_[s].box_gradient(d_basis).store(inputs.d_box + 9 * s);
    }
    if (inputs.d_coords) {
      sum_partials(
          inputs.d_coords, 3 * system.atoms, count,
          [&](int task) -> auto& { return tasks[task].d_coords; }, adds_);
    }
    for (size_t k = 0; k < parameters.size(); ++k) {
      const BoundParameter<S>& parameter = parameters[k];
      if (!parameter.gradient || parameter.source == Source::kRow) continue;
      sum_partials(parameter.gradient, parameter.size, count,
                   [&](int task) -> auto& { return tasks[task].d_shared[k]; });
    }
  }
};

// The forms that several modules use.
#define TORCHFF_LISTED_RUN(prefix, S, atoms, pads) \
  prefix void ListedDriver<S>::run<atoms, pads>(   \
      int64_t, FunctionRef<void(ListedBlock<S, atoms>&, Sums&)>) const
#define TORCHFF_LISTED_DRIVER(prefix, S)   \
  prefix struct LinkColumns<S>;            \
  prefix class ListedDriver<S>;            \
  TORCHFF_LISTED_RUN(prefix, S, 2, true);  \
  TORCHFF_LISTED_RUN(prefix, S, 2, false); \
  TORCHFF_LISTED_RUN(prefix, S, 3, false); \
  TORCHFF_LISTED_RUN(prefix, S, 4, false)
#define TORCHFF_LISTED_DRIVERS(prefix)        \
  TORCHFF_LISTED_DRIVER(prefix, float);       \
  TORCHFF_LISTED_DRIVER(prefix, double);      \
  TORCHFF_LISTED_DRIVER(prefix, Dual<float>); \
  TORCHFF_LISTED_DRIVER(prefix, Dual<double>)

#if defined(TORCHFF_SHARED_DRIVERS)  // listed.cpp is linked in
TORCHFF_LISTED_DRIVERS(extern template);
#endif

}  // namespace torchff::TORCHFF_ISA
