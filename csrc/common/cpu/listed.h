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

  Partial<double> energies;
  Partial<T> d_coords;
  Partial<Mat3<double>> d_basis;
  Partial<double> d_shared[kParameters];  // for parameters that several rows read

  // `cells` has one for each system, if there is a box.
  void run(const ListedInputs<S, Term>& inputs, const LinkCell<S>* cells, const Term& term,
           const char* rows_name, Range rows) {
    const Range touched = check_rows(inputs, rows_name, rows);
    Range systems;
    if (touched.size()) {
      systems = {inputs.system.system_of(touched.begin),
                 inputs.system.system_of(touched.end - 1) + 1};
    }
    energies = Partial<double>(systems);
    if (inputs.d_box) d_basis = Partial<Mat3<double>>(systems);
    if (inputs.d_coords) d_coords = Partial<T>({3 * touched.begin, 3 * touched.end});
    const int64_t stride = inputs.tables.stride;
    for (int k = 0; k < kParameters; ++k) {
      const BoundParameter<S>& parameter = inputs.parameters[k];
      if (!parameter.gradient) continue;
      if (parameter.source == Source::kRow) {
        std::fill(parameter.gradient + rows.begin, parameter.gradient + rows.end, T(0));
      } else {
        const Range entries =
            stride ? Range{systems.begin * stride, systems.end * stride} : Range{0, parameter.size};
        d_shared[k] = Partial<double>(is_per_atom(parameter.source) ? touched : entries);
      }
    }
    Block block;
    while (rows.size() > 0) {
      choose_rows(inputs, rows_name, rows, block);
      gather(inputs, block);
      evaluate(inputs, cells, term, block);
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
    int64_t rows[kBlock], atoms[kBlock][kAtoms];  // numbered through all the frames
    int count, padded;
    // Runs of rows that belong to one system. The last ends at `count`.
    struct Run {
      int64_t system;
      int begin;
    } runs[kBlock + 1];
    int run_count;

    // Calls `body(system, n)` for each row.
    template <class Body>
    void for_rows(const Body& body) const {
      for (const Run* run = runs; run < runs + run_count; ++run) {
        for (int n = run->begin; n < run[1].begin; ++n) body(run->system, n);
      }
    }
  };

  // Returns the range of the atoms that the rows touch.
  static Range check_rows(const ListedInputs<S, Term>& inputs, const char* name, Range rows) {
    if (rows.size() == 0) return {};
    const int64_t limit = inputs.system.frame_atoms, size = inputs.frame_rows;
    const int64_t first = rows.begin / size, last = (rows.end - 1) / size;
    rows =
        first < last ? Range{0, size} : Range{rows.begin - first * size, rows.end - first * size};
    int64_t lowest = limit, highest = -1;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t* atoms = inputs.rows + row * kAtoms;
      if (inputs.is_padding(atoms)) continue;
      for (int a = 0; a < kAtoms; ++a) {
        if (uint64_t(atoms[a]) >= uint64_t(limit)) refuse_index(name, limit, atoms[a], row);
        lowest = std::min(lowest, atoms[a]);
        highest = std::max(highest, atoms[a]);
      }
    }
    return highest < 0 ? Range() : Range{first * limit + lowest, last * limit + highest + 1};
  }

  // A block may hold rows of many systems, so that small ones fill the lanes too. Spare lanes
  // repeat the last row, and are never scattered.
  static void choose_rows(const ListedInputs<S, Term>& inputs, const char* name, Range& rows,
                          Block& block) {
    const Batch& batch = inputs.system;
    int count = 0, runs = 0;
    Range own;  // the atoms of the last row's system
    while (rows.size() > 0 && count < kBlock) {
      const int64_t frame = rows.begin / inputs.frame_rows, first = frame * inputs.frame_rows;
      const int64_t end = std::min(rows.end, first + inputs.frame_rows);
      const int64_t base = frame * batch.frame_atoms;
      int64_t row = rows.begin;
      for (; row < end && count < kBlock; ++row) {
        const int64_t* given = inputs.rows + (row - first) * kAtoms;
        if (inputs.is_padding(given)) continue;
        if (!own.holds(base + given[0])) {
          const int64_t system = batch.system_of(base + given[0]);
          own = {batch.begin(system), batch.begin(system + 1)};
          block.runs[runs++] = {system, count};
        }
        for (int a = 0; a < kAtoms; ++a) {
          if (a > 0 && !own.holds(base + given[a])) refuse_mixed_row(name, given[0], given[a], row);
          block.atoms[count][a] = base + given[a];
        }
        block.rows[count++] = row;
      }
      rows.begin = row;
    }
    block.count = block.runs[runs].begin = count, block.run_count = runs;
    block.padded = (count + N::kLanes - 1) / N::kLanes * N::kLanes;
    for (int n = count; n < block.padded; ++n) {
      block.rows[n] = block.rows[n - 1];
      std::copy_n(block.atoms[n - 1], kAtoms, block.atoms[n]);
    }
  }

  static void gather(const ListedInputs<S, Term>& inputs, Block& block) {
    for (int n = 0; n < block.padded; ++n) {
      const int64_t* atoms = block.atoms[n];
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
    for (int k = 0; k < kParameters && !kReadsMaps<Term>; ++k)
      gather_parameter(inputs, inputs.parameters[k], block, block.parameters[k]);
  }

  static void gather_parameter(const ListedInputs<S, Term>& inputs,
                               const BoundParameter<S> parameter, const Block& block,
                               T (&column)[kParts<S>][kBlock]) {
    const auto put = [&](int n, const S& value) {
      for (int part = 0; part < kParts<S>; ++part) column[part][n] = part_of(value, part);
    };
    const Reals<S> values = parameter.values;
    const Source source = parameter.source;
    if (source == Source::kRow) {
      for (int n = 0; n < block.padded; ++n) put(n, values[block.rows[n]]);
    } else if (source == Source::kIntegerRow) {
      for (int n = 0; n < block.padded; ++n) put(n, T(parameter.integers[block.rows[n]]));
    } else if (source == Source::kTable) {
      block.for_rows([&](int64_t system, int n) {
        put(n, values[inputs.table_index(system, block.atoms[n])]);
      });
      for (int n = block.count; n < block.padded; ++n) put(n, S(1));
    } else {
      for (int n = 0; n < block.padded; ++n) put(n, parameter.combined(block.atoms[n]));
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

  // Each run that reaches the pack at `n` overwrites the lanes from its own first one on.
  static TORCHFF_INLINE void to_images(const LinkCell<S>* cells, const Block& block, int n,
                                       int& run, bool shifted, Vec3<Number>& link, Vec3<N>& steps) {
    static constexpr T kLaneNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    while (block.runs[run + 1].begin <= n) ++run;
    const Vec3<Number> given_link = link;
    const Vec3<N> given_steps = steps;
    for (int r = run; r < block.run_count && block.runs[r].begin < n + N::kLanes; ++r) {
      Vec3<Number> own_link = given_link;
      Vec3<N> own_steps = given_steps;
      cells[block.runs[r].system].to_image(own_link, own_steps, shifted);
      const auto own = N(T(block.runs[r].begin - n)) <= N::load(kLaneNumbers);
      link = select(own, own_link, link), steps = select(own, own_steps, steps);
    }
  }

  // Each lane of the pack at `n` has a map of its own. Spare lanes read none.
  Number read_maps(const ListedInputs<S, Term>& inputs, const Term& term, const Block& block, int n,
                   const Number* coordinates, Number* slopes) {
    constexpr int kAxes = Term::kMapAxes;
    const BoundParameter<S>& maps = inputs.parameters[0];
    T found[kAxes + 1][kParts<S>][N::kLanes]{};  // the slopes, then the energy
    for (int lane = 0; lane < N::kLanes && n + lane < block.count; ++lane) {
      const int64_t system = inputs.system.system_of(block.atoms[n + lane][0]);
      const int64_t start = inputs.map_start(system, block.rows[n + lane]);
      S at[kAxes], own[kAxes + 1];
      for (int axis = 0; axis < kAxes; ++axis) at[axis] = coordinates[axis][lane];
      own[kAxes] = term.read(
          maps.values.from(start), inputs.map_size, at, own, maps.gradient,
          [&](int64_t index, const S& weight) { d_shared[0][start + index] += result_of(weight); });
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

  // Returns the energy of the pack at `n`.
  TORCHFF_INLINE Number apply(const ListedInputs<S, Term>& inputs, const Term& term, Block& block,
                              int n, const Vec3<Number>* links, Vec3<Number>* d_links) {
    if constexpr (kReadsMaps<Term>) {
      return term(links, d_links, [&](const Number* coordinates, Number* slopes) {
        return read_maps(inputs, term, block, n, coordinates, slopes);
      });
    } else {
      Number p[kParameters], dp[kParameters];
      for (int k = 0; k < kParameters; ++k) {
        p[k] = from_parts<S>([&](int part) { return N::load(block.parameters[k][part] + n); });
      }
      const Number energy = term(links, p, d_links, dp);
      for (int k = 0; k < kParameters; ++k) {
        for (int part = 0; part < kParts<S>; ++part)
          part_of(dp[k], part).store(block.parameters[k][part] + n);
      }
      return energy;
    }
  }

  void evaluate(const ListedInputs<S, Term>& inputs, const LinkCell<S>* cells, const Term& term,
                Block& block) {
    for (int n = 0, run = 0; n < block.padded; n += N::kLanes) {
      Vec3<Number> links[kLinks], d_links[kLinks];
      for (int link = 0; link < kLinks; ++link) {
        links[link] = from_parts<S>([&](int part) { return load(block.links[part][link], n); });
        if (!inputs.system.box) continue;
        Vec3<N> steps = inputs.shifts ? load(block.steps[link], n) : Vec3<N>{};
        to_images(cells, block, n, run, inputs.shifts, links[link], steps);
        store(steps, block.steps[link], n);
      }
      result_of(apply(inputs, term, block, n, links, d_links)).store(block.energies + n);
      for (int link = 0; link < kLinks; ++link)
        store(result_of(d_links[link]), block.links[0][link], n);
    }
  }

  void scatter(const ListedInputs<S, Term>& inputs, const Block& block) {
    for (const auto* run = block.runs; run < block.runs + block.run_count; ++run) {
      double total = 0;
      for (int n = run->begin; n < run[1].begin; ++n) total += block.energies[n];
      energies[run->system] += total;
    }

    T* gradient = d_coords.values.data();
    for (int n = 0; inputs.d_coords && n < block.count; ++n) {
      const int64_t* atoms = block.atoms[n];
      for (int a = 0; a < kAtoms; ++a) {
        T* own = gradient + (3 * atoms[a] - d_coords.range.begin);
        Vec3<T> value = Vec3<T>::load(own);
        if (a > 0) value += row_of(block.links[0][a - 1], n);
        if (a < kLinks) value -= row_of(block.links[0][a], n);
        value.store(own);
      }
    }
    for (int link = 0; inputs.d_box && link < kLinks; ++link) {
      block.for_rows([&](int64_t system, int n) {
        d_basis[system] += outer(row_of(block.steps[link], n).template as<double>(),
                                 row_of(block.links[0][link], n).template as<double>());
      });
    }
    for (int k = 0; k < kParameters && !kReadsMaps<Term>; ++k) {
      if (inputs.parameters[k].gradient) scatter_parameter(inputs, block, k);
    }
  }

  void scatter_parameter(const ListedInputs<S, Term>& inputs, const Block& block, int k) {
    const BoundParameter<S> parameter = inputs.parameters[k];
    const Source source = parameter.source;
    block.for_rows([&](int64_t system, int n) {
      const int64_t* atoms = block.atoms[n];
      const S derivative = from_parts<S>([&](int part) { return block.parameters[k][part][n]; });
      if (source == Source::kRow) {
        parameter.gradient[block.rows[n]] = result_of(derivative);
      } else if (source == Source::kTable) {
        d_shared[k][inputs.table_index(system, atoms)] += result_of(derivative);
      } else {
        for (int a = 0; a < 2; ++a)
          d_shared[k][atoms[a]] += parameter.chain(derivative, atoms[a], atoms[1 - a]);
      }
    });
  }
};

template <class S>
std::vector<LinkCell<S>> checked_cells(const System<Real<S>>& system, const Reals<S>& box,
                                       bool shifted) {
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

template <class S, class Term>
void run_rows(const Call& call, Results& results, const Term& term, const char* rows_name,
              const std::array<Parameter, Term::kParameters>& parameters) {
  const ListedInputs<S, Term> inputs(call, results, rows_name, parameters);
  const auto& system = inputs.system;
  check_atoms(system);
  if (inputs.types) check_indices("atom_types", inputs.types, system.atoms, 1, inputs.tables.types);
  if (inputs.maps) check_indices("maps", inputs.maps, inputs.count, 1, inputs.tables.types);
  const auto cells = checked_cells(system, inputs.box, call.has("shifts"));

  constexpr int64_t kRowsPerTask = kReadsMaps<Term> ? 64 : 1024;
  const auto tasks = map_ranges(inputs.count, kRowsPerTask, [&](Range rows) {
    ListedTask<S, Term> task;
    task.run(inputs, cells.data(), term, rows_name, rows);
    return task;
  });

  const int count = int(tasks.size());
  sum_partials(results.energy(), system.systems, count,
               [&](int task) -> auto& { return tasks[task].energies; });
  for (int64_t s = 0; inputs.d_box && s < system.systems; ++s) {
    Mat3<double> d_basis{};
    for (const auto& task : tasks) {
      if (task.d_basis.range.holds(s)) d_basis += task.d_basis[s];
    }
    cells[s].box_gradient(d_basis).store(inputs.d_box + 9 * s);
  }
  if (inputs.d_coords) {
    sum_partials(
        inputs.d_coords, 3 * system.atoms, count,
        [&](int task) -> auto& { return tasks[task].d_coords; }, results.adds());
  }
  for (int k = 0; k < Term::kParameters; ++k) {
    const BoundParameter<S>& parameter = inputs.parameters[k];
    if (!parameter.gradient || parameter.source == Source::kRow) continue;
    sum_partials(parameter.gradient, parameter.size, count,
                 [&](int task) -> auto& { return tasks[task].d_shared[k]; });
  }
}

}  // namespace torchff::TORCHFF_ISA
