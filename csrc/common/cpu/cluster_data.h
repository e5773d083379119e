// Atoms and parameters in the order of a cluster list, and their gradients back in the caller's.
#pragma once

#include "common/cpu/cluster_sums.h"

namespace torchff::TORCHFF_ISA {

// A table as the kernel reads it.
template <class S>
struct PaddedTable {
  static constexpr int kPadding = 32;  // that a `Lookup` may read

  Buffer<Real<S>> parts[kParts<S>];

  TORCHFF_OUTLINE void fill(Source source, const Reals<S>& values, const TypeTables& shape) {
    for (auto& part : parts) part = Buffer<Real<S>>::zeros(shape.entries() + kPadding);
    for (int64_t entry = 0; entry < shape.entries(); ++entry) {
      const S value = table_entry(source, values, shape, entry);
      for (int part = 0; part < kParts<S>; ++part) parts[part][entry] = part_of(value, part);
    }
  }
};

// Checks that the list fits the atoms, and returns each system's box, if there is one. Dynamics
// has `just_refreshed` its list, and so needs no second look at the moves.
template <class S>
TORCHFF_OUTLINE std::vector<Mat3<Like<S, double>>> fitting_boxes(const ClusterList& list,
                                                                 const Call& call,
                                                                 const System<Real<S>>& system,
                                                                 const Reals<S>& given,
                                                                 bool just_refreshed) {
  check_atoms(system);
  const double cutoff = positive_number(call, "cutoff");
  if (!(just_refreshed ? list.has_sizes_of(system) : list.fits(system, cutoff)))
    refuse_outdated_list();
  std::vector<Mat3<Like<S, double>>> boxes(system.box ? system.systems : 0);
  for (size_t s = 0; s < boxes.size(); ++s)
    boxes[s] = given.from(9 * s).box_with(checked_box(system.box_of(s)));
  return boxes;
}

// For two `PairArguments`. `Main` runs on every pair. `Sparse` is skipped for atoms at the end of a
// cluster that lack it.
template <class S, class Main, class Sparse>
class ClusterData : public ClusteredInputs<S, Main, Sparse> {
  using T = Real<S>;
  using Inputs = ClusteredInputs<S, Main, Sparse>;

 public:
  using Inputs::atom_types, Inputs::table_shape;
  using Inputs::kParameters, Inputs::kTyped, Inputs::kColumns, Inputs::source, Inputs::column;
  using Inputs::system, Inputs::values, Inputs::d_parameters, Inputs::wants_parameters;

  // A cluster's record is a run of four for each column, and then the same for their tangents.
  static constexpr int kPart = kColumns * kClusterSize, kRecord = kParts<S> * kPart;

#if defined(__x86_64__) && !defined(__AVX2__)
  static constexpr bool kHasShortcuts = false;  // few processors still need this level
#endif

  const ClusterList list;
  std::vector<Mat3<Like<S, double>>> boxes;  // for each system, if there is a box
  Buffer<T> records;
  Buffer<uint8_t> sparse_rows;  // for each cluster, how many of its first atoms need `Sparse`
  Buffer<T> types;              // for each slot, as reals, to be loaded like the columns
  PaddedTable<S> tables[kParameters];

  TORCHFF_OUTLINE ClusterData(const Call& call, Results& results, const Main& main,
                              const Sparse& sparse)
      : Inputs(call, results, main, sparse), list(checked_list(call, "clusters")) {
    if (kTyped) check_indices("atom_types", atom_types, system.atoms, 1, table_shape.types);
    for (int k = 0; k < kParameters; ++k) {
      if (is_table(source(k))) tables[k].fill(source(k), values[k], table_shape);
    }
    boxes = fitting_boxes(list, call, system, this->given_box, this->adds);
    gather();
  }
  TORCHFF_OUTLINE ~ClusterData() {}

  Mat3<Like<S, double>> box_of(int64_t own_system) const {
    return boxes.empty() ? Mat3<Like<S, double>>{} : boxes[own_system];
  }

  // Shares out the list's groups to `run(sums, first, last)`, and writes the call's results. A
  // cluster's gradients have `record` values.
  TORCHFF_OUTLINE void sum_groups(
      Results& results, int record, bool with_tables,
      FunctionRef<void(ClusterSums<T>&, const Group*, const Group*)> run) const {
    int64_t table_sizes[kParameters];
    for (int k = 0; k < kParameters; ++k)
      table_sizes[k] = is_table(source(k)) ? table_shape.entries() : 0;
    const auto tasks =
        run_groups<T>(list, boxes.size(), record, table_sizes, with_tables ? kParameters : 0, run);
    T *d_coords = results.gradient<T>("coords"), *d_box = results.gradient<T>("box");
    sum_records<T>(list, tasks, record, d_box, [&](Range clusters, const T* total) {
      return scatter_run(clusters, total, record, d_coords, d_box);
    });
    for (int k = 0; k < kParameters; ++k) {
      if (is_table(source(k)) && d_parameters[k])
        sum_tables(tasks, source(k), k, table_shape, d_parameters[k]);
    }
    sum_partials(results.energy(), system.systems, int(tasks.size()),
                 [&](int task) -> auto& { return tasks[task].energies; });
  }

 private:
  void gather() {
    const int64_t count = list.header->clusters;
    records = Buffer<T>(count * kRecord + kClusterSize);  // runs are read in twos
    std::fill_n(&records[count * kRecord], kClusterSize, T(0));
    sparse_rows = Buffer<uint8_t>(count);
    if (kTyped) types = Buffer<T>(count * kClusterSize);
    // A table's zeros have gradients and tangents, so then no type can be skipped.
    const int64_t type_count = table_shape.types;
    std::vector<uint8_t> type_needs_sparse(Sparse::kTyped ? type_count : 0,
                                           wants_parameters || kIsDual<S>);
    for (int64_t i = 0; Sparse::kTyped && i < table_shape.entries(); ++i) {
      type_needs_sparse[i / type_count % type_count] |= tables[kParameters - 1].parts[0][i] != 0;
    }
    const auto gather_run = [&](int64_t own_system, Range clusters) {
      const auto box = box_of(own_system);
      for (int64_t cluster = clusters.begin; cluster < clusters.end; ++cluster) {
        const Slot* slots = list.slots + cluster * kClusterSize;
        int rows = 0;
        TORCHFF_KEEP_LOOP
        for (int lane = 0; lane < kClusterSize; ++lane) {
          // An empty slot is masked out, but must hold numbers: it repeats the first.
          const Slot& slot = slots[slots[lane].atom < 0 ? 0 : lane];
          prefetch_inputs(atom_ahead(cluster, lane));
          gather_slot(slot, box, cluster, lane);
          if constexpr (Sparse::kParameters == 0) continue;
          const bool needed = Sparse::kTyped ? type_needs_sparse[atom_types[slot.atom]]
                                             : value_of(values[kParameters - 1][slot.atom]) != 0;
          rows = needed ? lane + 1 : rows;
        }
        sparse_rows[cluster] = uint8_t(rows);
      }
    };
    for_ranges(count, kAtomsPerTask / kClusterSize,
               [&](Range clusters) { list.for_runs(clusters, gather_run); });
  }

  TORCHFF_INLINE void prefetch_inputs(int64_t atom) const {
    __builtin_prefetch(system.coords + 3 * atom);
    TORCHFF_UNROLL
    for (int k = 0; k < kParameters; ++k) {
      if (Inputs::has_column(k)) __builtin_prefetch(values[k].parts[0] + atom);
    }
  }

  TORCHFF_INLINE void gather_slot(const Slot& slot, const Mat3<Like<S, double>>& box,
                                  int64_t cluster, int lane) {
    const int64_t atom = slot.atom;
    if (atom < 0 || atom >= system.atoms) refuse_list();
    T* own = records.data() + cluster * kRecord + lane;
    S columns[kColumns];
    this->load_atom(atom, slot.wrap, box, columns);
    for (int part = 0; part < kParts<S>; ++part) {
      for (int c = 0; c < kColumns; ++c)
        own[part * kPart + c * kClusterSize] = part_of(columns[c], part);
    }
    if (kTyped) types[cluster * kClusterSize + lane] = T(atom_types[atom]);
  }

  // The atoms' rows come in no order, and another core may hold them.
  TORCHFF_INLINE int64_t atom_ahead(int64_t cluster, int lane) const {
    constexpr int kAhead = 4;
    const int64_t later = std::min(cluster + kAhead, list.header->clusters - 1);
    return std::clamp<int64_t>(list.slots[later * kClusterSize + lane].atom, 0, system.atoms);
  }

  // Returns Σ wrap ⊗ gradient.
  Mat3<double> scatter_run(Range clusters, const T* total, int record, T* d_coords,
                           bool wants_box) const {
    Mat3<double> d_box{};
    for (int64_t cluster = clusters.begin; cluster < clusters.end; ++cluster) {
      TORCHFF_KEEP_LOOP
      for (int lane = 0; lane < kClusterSize; ++lane) {
        const Slot& slot = list.slots[cluster * kClusterSize + lane];
        if (d_coords) __builtin_prefetch(d_coords + 3 * atom_ahead(cluster, lane), 1);
        if (slot.atom < 0) continue;
        const T* own = total + (cluster - clusters.begin) * record + lane;
        const Vec3<T> gradient{own[0], own[kClusterSize], own[2 * kClusterSize]};
        if (d_coords) gradient.store_or_add(d_coords + 3 * int64_t(slot.atom), this->adds);
        if (wants_box) d_box += outer(slot.wrap.as<double>(), gradient.template as<double>());
        if (wants_parameters)
          scatter_shares(own, records.data() + cluster * kRecord + lane, slot.atom);
      }
    }
    return d_box;
  }

  void scatter_shares(const T* gradients, const T* shares, int64_t atom) const {
    TORCHFF_UNROLL
    for (int k = 0; k < kParameters; ++k) {
      if (!is_per_atom(source(k)) || !d_parameters[k]) continue;
      const int offset = column(k) * kClusterSize;
      d_parameters[k][atom] = gradients[offset] * share_derivative(this->rule(k), shares[offset]);
    }
  }
};

}  // namespace torchff::TORCHFF_ISA
