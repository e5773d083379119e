// Local frames on the CPU: an atom in each SIMD lane, and a run of atoms for each thread.
#pragma once

#include "common/cpu/listed.h"
#include "frames/frame_inputs.h"

namespace torchff::TORCHFF_ISA {

struct RefuseFrame {
  bool index(const char* name, int64_t limit, int64_t index, int64_t row) const {
    refuse_index(name, limit, index, row);
  }
  bool atoms(const char* name, int64_t first, int64_t other, int64_t row) const {
    refuse_mixed_row(name, first, other, row);
  }
};

// Gathers each block of atoms into columns, evaluates it, and scatters it.
template <class S>
class FrameTask {
  using T = Real<S>;

 public:
  Partial<double> energies;
  Partial<T> d_coords;
  Partial<Mat3<double>> d_basis;

  // `cells` has one for each system, or is null.
  void run(const FrameInputs<S>& in, const LinkCell<S>* cells, Range atoms) {
    if (atoms.size() == 0) return;
    const Buffer<FrameRow> rows(atoms.size());
    const Range touched = load_rows(in, atoms, rows.data());
    const Range systems{rows[0].system, rows[atoms.size() - 1].system + 1};
    energies = Partial<double>(systems);
    if (in.d_box) d_basis = Partial<Mat3<double>>(systems);
    if (in.d_coords) d_coords = Partial<T>({3 * touched.begin, 3 * touched.end});
    Block block{};
    for (block.first = atoms.begin; block.first < atoms.end; block.first += kBlock) {
      block.count = int(std::min<int64_t>(kBlock, atoms.end - block.first));
      block.rows = &rows[block.first - atoms.begin];
      gather(in, cells, block);
      evaluate(in, block);
      scatter(in, cells, block);
    }
  }

 private:
  using N = Pack<T>;
  using Number = Like<S, N>;
  static constexpr int kBlock = 32;

  struct Column {
    T parts[kParts<S>][kBlock];

    TORCHFF_INLINE void set(int n, const S& value) {
      for (int part = 0; part < kParts<S>; ++part) parts[part][n] = part_of(value, part);
    }
    TORCHFF_INLINE Number load(int n) const {
      return from_parts<S>([&](int part) TORCHFF_LAMBDA { return N::load(parts[part] + n); });
    }
  };

  // Spare lanes and columns hold zeros or earlier atoms, and are never scattered.
  struct alignas(64) Block {
    Column links[3][3], local[kPackedMoments], weights[kPackedMoments];
    T rules[3][kBlock], energies[kBlock];
    T d_links[3][3][kBlock], d_local[kPackedMoments][kBlock], d_weights[kPackedMoments][kBlock];
    const FrameRow* rows;
    int64_t first;
    int count;
  };

  // Returns the range of the atoms that the rows touch.
  static Range load_rows(const FrameInputs<S> in, Range atoms, FrameRow* rows) {
    int lowest = int(atoms.begin), highest = int(atoms.end - 1);
    for (int64_t atom = atoms.begin; atom < atoms.end;) {
      const int64_t system = in.system.system_of(atom);
      for (const int64_t end = std::min(atoms.end, in.system.begin(system + 1)); atom < end;
           ++atom, ++rows) {
        in.load_row(atom, system, *rows, RefuseFrame());
        for (const int other : rows->ends)
          lowest = std::min(lowest, other), highest = std::max(highest, other);
      }
    }
    return {lowest, highest + 1};
  }

  static void gather(const FrameInputs<S>& in, const LinkCell<S>* cells, Block& block) {
    for (int n = 0; n < block.count; ++n) {
      const FrameRow& row = block.rows[n];
      const AxisRule<T> rule = row.rule<T>();
      block.rules[0][n] = rule.bisects_z, block.rules[1][n] = rule.bisects_x;
      block.rules[2][n] = rule.chiral;
      TORCHFF_UNROLL
      for (int k = 0; k < 3; ++k) {
        const Vec3<S> link = in.link(block.first + n, row.ends[k], advanced(cells, row.system));
        for (int axis = 0; axis < 3; ++axis) block.links[k][axis].set(n, link[axis]);
      }
    }
    const Reals<S> local = in.local, weights = in.weights;
    for_moments(in.width, block, [&](int n, int k, int64_t index) {
      block.local[k].set(n, local[index]), block.weights[k].set(n, weights[index]);
    });
  }

  // Calls `body(n, k, index)` for moment k of each atom n.
  template <class Body>
  static TORCHFF_INLINE void for_moments(int width, const Block& block, const Body& body) {
    int64_t start = block.first * width;
    for (int n = 0; n < block.count; ++n, start += width) {
      TORCHFF_UNROLL
      for (int k = 0; k < kPackedMoments; ++k) {
        if ((k == 1 || k == 4) && k == width) break;
        body(n, k, start + k);
      }
    }
  }

  static void evaluate(const FrameInputs<S>& in, Block& block) {
    for (int n = 0; n < block.count; n += N::kLanes) {
      const auto flag = [&](int k) { return Number(N::load(block.rules[k] + n)); };
      Vec3<Number> links[3];
      Number local[kPackedMoments], weights[kPackedMoments];
      TORCHFF_UNROLL
      for (int k = 0; k < 9; ++k) links[k / 3][k % 3] = block.links[k / 3][k % 3].load(n);
      TORCHFF_UNROLL
      for (int k = 0; k < kPackedMoments; ++k)
        local[k] = block.local[k].load(n), weights[k] = block.weights[k].load(n);
      const Number energy = weigh_rotated_moments<Number>({flag(0), flag(1), flag(2)}, links, local,
                                                          weights, in.needs_links(), in.d_local);
      result_of(energy).store(block.energies + n);
      TORCHFF_UNROLL
      for (int k = 0; k < 9; ++k)
        result_of(links[k / 3][k % 3]).store(block.d_links[k / 3][k % 3] + n);
      for (int k = 0; k < kPackedMoments; ++k) {
        result_of(local[k]).store(block.d_local[k] + n);
        result_of(weights[k]).store(block.d_weights[k] + n);
      }
    }
  }

  static void write_rows(int width, const Block& block, const T (*columns)[kBlock], T* rows) {
    for_moments(width, block, [&](int n, int k, int64_t index) { rows[index] = columns[k][n]; });
  }

  void scatter(const FrameInputs<S>& in, const LinkCell<S>* cells, const Block& block) {
    if (in.d_local) write_rows(in.width, block, block.d_local, in.d_local);
    if (in.d_weights) write_rows(in.width, block, block.d_weights, in.d_weights);
    for (int n = 0; n < block.count;) {
      const int system = block.rows[n].system;
      double total = 0;
      for (; n < block.count && block.rows[n].system == system; ++n) total += block.energies[n];
      energies[system] += total;
    }
    for (int n = 0; in.needs_links() && n < block.count; ++n) {
      const FrameRow& row = block.rows[n];
      const int64_t atom = block.first + n;
      Vec3<T> own{};
      for (int k = 0; k < 3 && row.ends[k] != atom; ++k) {
        const auto& columns = block.d_links[k];
        const Vec3<T> d_link{columns[0][n], columns[1][n], columns[2][n]};
        own -= d_link;
        if (in.d_coords) d_link.store_or_add(&d_coords[3 * int64_t(row.ends[k])], true);
        if (in.d_box)
          in.add_steps(atom, row.ends[k], cells[row.system], d_link, d_basis[row.system]);
      }
      if (in.d_coords) own.store_or_add(&d_coords[3 * atom], true);
    }
  }
};

template <class S>
void run_frames(const Call& call, Results& results) {
  const FrameInputs<S> in(call, results);
  const auto& system = in.system;
  check_atoms(system);
  const auto cells = checked_cells(system, in.box, false);
  constexpr int64_t kFramesPerTask = 1024;
  const auto tasks = map_ranges(system.atoms, kFramesPerTask, [&](Range atoms) {
    FrameTask<S> task;
    task.run(in, system.box ? cells.data() : nullptr, atoms);
    return task;
  });

  const int count = int(tasks.size());
  sum_partials(results.energy(), system.systems, count,
               [&](int task) -> auto& { return tasks[task].energies; });
  for (int64_t s = 0; in.d_box && s < system.systems; ++s) {
    Mat3<double> d_basis{};
    for (const auto& task : tasks) {
      if (task.d_basis.range.holds(s)) d_basis += task.d_basis[s];
    }
    cells[s].box_gradient(d_basis).store(in.d_box + 9 * s);
  }
  if (!in.d_coords) return;
  sum_partials(
      in.d_coords, 3 * system.atoms, count, [&](int task) -> auto& { return tasks[task].d_coords; },
      results.adds());
}

}  // namespace torchff::TORCHFF_ISA
