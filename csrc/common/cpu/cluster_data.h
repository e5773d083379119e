// Atoms and parameters in the order of a cluster list, and their gradients back in the caller's.
#pragma once

#include "common/clustered_inputs.h"
#include "common/cpu/cluster_list.h"

namespace torchff::TORCHFF_ISA {

// `Main` runs on every pair. `Sparse` is skipped for atoms at the end of a cluster that lack it.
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
  static constexpr int kTablePadding = 32;  // that a `Lookup` may read

  const ClusterList list;
  std::vector<Mat3<Like<S, double>>> boxes;  // for each system, if there is a box
  Buffer<T> records;
  Buffer<uint8_t> sparse_rows;  // for each cluster, how many of its first atoms need `Sparse`
  Buffer<T> types;              // for each slot, as reals, to be loaded like the columns
  Buffer<T> tables[kParameters][kParts<S>];

  ClusterData(const Call& call, Results& results, const Main& main, const Sparse& sparse)
      : Inputs(call, results, main, sparse), list(checked_list(call, "clusters")) {
    if (kTyped) check_indices("atom_types", atom_types, system.atoms, 1, table_shape.types);
    for (int k = 0; k < kParameters; ++k) {
      if (!is_table(source(k))) continue;
      for (Buffer<T>& table : tables[k])
        table = Buffer<T>::zeros(table_shape.entries() + kTablePadding);
      for (int64_t entry = 0; entry < table_shape.entries(); ++entry) {
        const S value = this->table_entry(k, entry);
        for (int part = 0; part < kParts<S>; ++part) tables[k][part][entry] = part_of(value, part);
      }
    }
    check_atoms(system);
    if (!list.fits(system, positive_number(call, "cutoff"))) refuse_outdated_list();
    for (int64_t s = 0; system.box && s < system.systems; ++s)
      boxes.push_back(this->given_box.from(9 * s).box_with(load_box(system.box_of(s), kAllAxes)));
    gather();
  }

  Mat3<Like<S, double>> box_of(int64_t own_system) const {
    return boxes.empty() ? Mat3<Like<S, double>>{} : boxes[own_system];
  }

  // Sums the tasks' results. Their records have `record` values for each cluster.
  template <class Tasks>
  void scatter(const Tasks& tasks, int record, T* d_coords, T* d_box) const {
    const auto moments =
        map_ranges(list.header->clusters, kAtomsPerTask / kClusterSize, [&](Range clusters) {
          T* total = tasks[0].gradients.data();
          for (size_t task = 1; task < tasks.size(); ++task) {
            const T* part = tasks[task].gradients.data();
            for (int64_t i = clusters.begin * record; i < clusters.end * record; ++i)
              total[i] += part[i];
          }
          auto own = Buffer<Mat3<double>>::zeros(d_box ? system.systems : 0);
          list.for_runs(clusters, [&](int64_t s, Range run) {
            const Mat3<double> moment = scatter_run(run, total, record, d_coords, d_box);
            if (d_box) own[s] = moment;
          });
          return own;
        });
    for (int k = 0; k < kParameters; ++k) {
      if (is_table(source(k)) && d_parameters[k]) scatter_table(tasks, k);
    }
    for (int64_t s = 0; d_box && s < system.systems; ++s) {
      Mat3<double> total{};
      for (const auto& part : moments) total += part[s];
      for (const auto& task : tasks) total += task.d_box[s];
      total.store(d_box + 9 * s);
    }
  }

 private:
  void gather() {
    const int64_t count = list.header->clusters;
    records = Buffer<T>(count * kRecord);
    sparse_rows = Buffer<uint8_t>(count);
    if (kTyped) types = Buffer<T>(count * kClusterSize);
    // A table's zeros have gradients and tangents, so then no type can be skipped.
    const int64_t type_count = table_shape.types;
    std::vector<uint8_t> type_needs_sparse(Sparse::kTyped ? type_count : 0,
                                           wants_parameters || kIsDual<S>);
    for (int64_t i = 0; Sparse::kTyped && i < table_shape.entries(); ++i) {
      type_needs_sparse[i / type_count % type_count] |= tables[kParameters - 1][0][i] != 0;
    }
    const auto gather_run = [&](int64_t own_system, Range clusters) {
      const auto box = box_of(own_system);
      for (int64_t cluster = clusters.begin; cluster < clusters.end; ++cluster) {
        const Slot* slots = list.slots + cluster * kClusterSize;
        int rows = 0;
        for (int lane = 0; lane < kClusterSize; ++lane) {
          // An empty slot is masked out, but must hold numbers: it repeats the first.
          const Slot& slot = slots[slots[lane].atom < 0 ? 0 : lane];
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

  void gather_slot(const Slot& slot, const Mat3<Like<S, double>>& box, int64_t cluster, int lane) {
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

  // Returns Σ wrap ⊗ gradient.
  Mat3<double> scatter_run(Range clusters, const T* total, int record, T* d_coords,
                           bool wants_box) const {
    Mat3<double> d_box{};
    for (int64_t cluster = clusters.begin; cluster < clusters.end; ++cluster) {
      for (int lane = 0; lane < kClusterSize; ++lane) {
        const Slot& slot = list.slots[cluster * kClusterSize + lane];
        if (slot.atom < 0) continue;
        const T* own = total + cluster * record + lane;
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

  template <class Tasks>
  void scatter_table(const Tasks& tasks, int k) const {
    const auto summed = [&](int parameter, int64_t entry) {
      double total = 0;
      for (const auto& task : tasks) total += task.d_tables[parameter][entry];
      return total;
    };
    for (int64_t entry = 0; entry < table_shape.entries(); ++entry)
      d_parameters[k][entry] = this->table_gradient(k, entry, summed);
  }
};

}  // namespace torchff::TORCHFF_ISA
