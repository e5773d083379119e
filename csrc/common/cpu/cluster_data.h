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
  using Inputs::atom_types, Inputs::type_count;
  using Inputs::kParameters, Inputs::kTyped, Inputs::kColumns, Inputs::source, Inputs::column;
  using Inputs::system, Inputs::values, Inputs::d_parameters, Inputs::wants_parameters;

  // A cluster's record is a run of four for each column, and then the same for their tangents.
  static constexpr int kPart = kColumns * kClusterSize, kRecord = kParts<S> * kPart;

  const ClusterList list;
  const Mat3<Like<S, double>> box;
  Buffer<T> records;
  Buffer<uint8_t> sparse_rows;  // for each cluster, how many of its first atoms need `Sparse`
  Buffer<int32_t> types;        // for each slot
  Buffer<T> tables[kParameters][kParts<S>];

  ClusterData(const Call& call, Results& results, const Main& main, const Sparse& sparse)
      : Inputs(call, results, main, sparse),
        list(checked_list(call, "clusters")),
        box(this->given_box.box_with(checked_box(system.box))) {
    if (kTyped) check_indices("atom_types", atom_types, system.atoms, 1, type_count);
    for (int k = 0; k < kParameters; ++k) {
      if (source(k) != Source::kTable) continue;
      for (Buffer<T>& table : tables[k]) table = Buffer<T>(square(type_count));
      for (int64_t entry = 0; entry < square(type_count); ++entry) {
        const S value = symmetric_entry(values[k], type_count, entry);
        for (int part = 0; part < kParts<S>; ++part) tables[k][part][entry] = part_of(value, part);
      }
    }
    check_finite_coords(system);
    if (!list.fits(system, value_of(box), positive_number(call, "cutoff"))) refuse_outdated_list();
    gather();
  }

  // Sums the tasks' records, of `record` values for each cluster. Returns Σ wrap ⊗ gradient.
  template <class Tasks>
  Mat3<double> scatter(const Tasks& tasks, int record, T* d_coords, bool wants_box) const {
    const auto parts =
        map_ranges(list.header->clusters, kAtomsPerTask / kClusterSize, [&](Range clusters) {
          Mat3<double> d_box{};
          T* total = tasks[0].gradients.data();
          for (size_t task = 1; task < tasks.size(); ++task) {
            const T* part = tasks[task].gradients.data();
            for (int64_t i = clusters.begin * record; i < clusters.end * record; ++i)
              total[i] += part[i];
          }
          for (int64_t cluster = clusters.begin; cluster < clusters.end; ++cluster) {
            for (int lane = 0; lane < kClusterSize; ++lane) {
              const Slot& slot = list.slots[cluster * kClusterSize + lane];
              if (slot.atom < 0) continue;
              const T* own = total + cluster * record + lane;
              const Vec3<T> gradient{own[0], own[kClusterSize], own[2 * kClusterSize]};
              if (d_coords) gradient.store(d_coords + 3 * int64_t(slot.atom));
              if (wants_box) d_box += outer(slot.wrap.as<double>(), gradient.template as<double>());
              if (wants_parameters)
                scatter_shares(own, records.data() + cluster * kRecord + lane, slot.atom);
            }
          }
          return d_box;
        });
    for (int k = 0; k < kParameters; ++k) {
      if (source(k) == Source::kTable && d_parameters[k]) scatter_table(tasks, k);
    }
    Mat3<double> d_box{};
    for (const Mat3<double>& part : parts) d_box += part;
    return d_box;
  }

 private:
  void gather() {
    const int64_t count = list.header->clusters;
    records = Buffer<T>(count * kRecord);
    sparse_rows = Buffer<uint8_t>(count);
    if (kTyped) types = Buffer<int32_t>(count * kClusterSize);
    // A table's zeros have gradients and tangents, so then no type can be skipped.
    std::vector<uint8_t> type_needs_sparse(Sparse::kTyped ? type_count : 0,
                                           wants_parameters || kIsDual<S>);
    for (int64_t i = 0; Sparse::kTyped && i < square(type_count); ++i) {
      type_needs_sparse[i / type_count] |= tables[kParameters - 1][0][i] != 0;
    }
    for_ranges(count, kAtomsPerTask / kClusterSize, [&](Range clusters) {
      for (int64_t cluster = clusters.begin; cluster < clusters.end; ++cluster) {
        const Slot* slots = list.slots + cluster * kClusterSize;
        int rows = 0;
        for (int lane = 0; lane < kClusterSize; ++lane) {
          // An empty slot is masked out, but must hold numbers: it repeats the first.
          const Slot& slot = slots[slots[lane].atom < 0 ? 0 : lane];
          gather_slot(slot, cluster, lane);
          const bool needed = Sparse::kTyped ? type_needs_sparse[atom_types[slot.atom]]
                                             : value_of(values[kParameters - 1][slot.atom]) != 0;
          rows = needed ? lane + 1 : rows;
        }
        sparse_rows[cluster] = uint8_t(rows);
      }
    });
  }

  void gather_slot(const Slot& slot, int64_t cluster, int lane) {
    const int64_t atom = slot.atom;
    if (atom < 0 || atom >= system.atoms) refuse_list();
    T* own = records.data() + cluster * kRecord + lane;
    S columns[kColumns];
    this->load_atom(atom, slot.wrap, box, columns);
    for (int part = 0; part < kParts<S>; ++part) {
      for (int c = 0; c < kColumns; ++c)
        own[part * kPart + c * kClusterSize] = part_of(columns[c], part);
    }
    if (kTyped) types[cluster * kClusterSize + lane] = int32_t(atom_types[atom]);
  }

  void scatter_shares(const T* gradients, const T* shares, int64_t atom) const {
    TORCHFF_UNROLL
    for (int k = 0; k < kParameters; ++k) {
      if (!is_per_atom(source(k)) || !d_parameters[k]) continue;
      const int offset = column(k) * kClusterSize;
      d_parameters[k][atom] = gradients[offset] * share_derivative(source(k), shares[offset]);
    }
  }

  template <class Tasks>
  void scatter_table(const Tasks& tasks, int k) const {
    for (int64_t a = 0; a < type_count; ++a) {
      for (int64_t b = 0; b < type_count; ++b) {
        double total = 0;
        for (const auto& task : tasks) {
          total += task.d_tables[k][a * type_count + b] + task.d_tables[k][b * type_count + a];
        }
        d_parameters[k][a * type_count + b] = T(total / 2);
      }
    }
  }
};

}  // namespace torchff::TORCHFF_ISA
