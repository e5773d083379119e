// Shares a cluster list out to tasks, and adds up what they find. No formula enters here.
#pragma once

#include "common/clustered_inputs.h"
#include "common/cpu/cluster_list.h"

namespace torchff::TORCHFF_ISA {

// What one task adds up.
template <class T>
struct ClusterSums {
  Partial<double> energies;
  Buffer<Mat3<double>> d_box;  // from the groups' shifts, if there is a box
  Buffer<T> gradients;
  std::vector<Buffer<double>> d_tables;
};

// Calls `run(sums, first, last)` on a share of the groups for each task, with sums that are zero.
template <class T>
TORCHFF_OUTLINE std::vector<ClusterSums<T>> run_groups(
    const ClusterList& list, int64_t boxes, int record, const int64_t* table_sizes, int tables,
    FunctionRef<void(ClusterSums<T>&, const Group*, const Group*)> run) {
  const ListHeader& header = *list.header;
  const Group *first = list.groups, *last = first + header.groups;
  constexpr int64_t kWordsPerTask = 2048;
  return map_ranges(header.words, kWordsPerTask, [&](Range words) {
    ClusterSums<T> sums{Partial<double>({0, header.systems}), Buffer<Mat3<double>>::zeros(boxes),
                        Buffer<T>::zeros(header.clusters * record),
                        std::vector<Buffer<double>>(tables)};
    for (int k = 0; k < tables; ++k) sums.d_tables[k] = Buffer<double>::zeros(table_sizes[k]);
    const Group* begin =
        std::partition_point(first, last, [&](const Group& g) { return g.begin < words.begin; });
    const Group* end =
        std::partition_point(begin, last, [&](const Group& g) { return g.begin < words.end; });
    run(sums, begin, end);
    return sums;
  });
}

// Sums the tasks' gradients, whose records have `record` values for each cluster.
// `scatter(clusters, total)` takes those of one system from there, and returns Σ wrap ⊗ gradient.
template <class T>
TORCHFF_OUTLINE void sum_records(const ClusterList& list, const std::vector<ClusterSums<T>>& tasks,
                                 int record, T* d_box,
                                 FunctionRef<Mat3<double>(Range, const T*)> scatter) {
  const int64_t systems = d_box ? list.header->systems : 0;
  const auto moments =
      map_ranges(list.header->clusters, kAtomsPerTask / kClusterSize, [&](Range clusters) {
        T* total = tasks[0].gradients.data();
        for (size_t task = 1; task < tasks.size(); ++task) {
          const T* part = tasks[task].gradients.data();
          for (int64_t i = clusters.begin * record; i < clusters.end * record; ++i)
            total[i] += part[i];
        }
        auto own = Buffer<Mat3<double>>::zeros(systems);
        list.for_runs(clusters, [&](int64_t s, Range run) {
          const Mat3<double> moment = scatter(run, total);
          if (d_box) own[s] = moment;
        });
        return own;
      });
  for (int64_t s = 0; s < systems; ++s) {
    Mat3<double> total{};
    for (const auto& part : moments) total += part[s];
    for (const auto& task : tasks) total += task.d_box[s];
    total.store(d_box + 9 * s);
  }
}

template <class T>
TORCHFF_OUTLINE void sum_tables(const std::vector<ClusterSums<T>>& tasks, Source source, int k,
                                const TypeTables& shape, T* gradient) {
  const auto summed = [&](int parameter, int64_t entry) {
    double total = 0;
    for (const auto& task : tasks) total += task.d_tables[parameter][entry];
    return total;
  };
  for (int64_t entry = 0; entry < shape.entries(); ++entry)
    gradient[entry] = T(table_gradient(source, k, shape, entry, summed));
}

}  // namespace torchff::TORCHFF_ISA
