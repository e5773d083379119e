// Shares a cluster list out to tasks, and adds up what they find. No formula enters here.
#pragma once

#include "common/clustered_inputs.h"
#include "common/cpu/cluster_list.h"

namespace torchff::TORCHFF_ISA {

inline constexpr int64_t kClustersPerBlock = 64;

// What one task adds up.
template <class T>
struct ClusterSums {
  Partial<double> energies;
  Buffer<Mat3<double>> d_box;  // from the groups' shifts, if there is a box
  Buffer<T> gradients;
  // Only the blocks of clusters that a task reaches are cleared and summed. So more threads add
  // little work, and no memory that is ever touched.
  std::vector<uint8_t> reached;
  std::vector<Buffer<double>> d_tables;

  void reach(const ListHeader& header, const Group* first, const Group* last, int record) {
    reached.resize((header.clusters + kClustersPerBlock - 1) / kClustersPerBlock);
    for (const Group* group = first; group < last; ++group) {
      check_group(header, *group);
      reached[group->cluster / kClustersPerBlock] = true;
      std::fill(&reached[group->lowest / kClustersPerBlock],
                &reached[group->highest / kClustersPerBlock] + 1, true);
    }
    const int64_t size = kClustersPerBlock * record;
    gradients = Buffer<T>(reached.size() * size);
    for (size_t block = 0; block < reached.size(); ++block) {
      if (reached[block]) std::fill_n(&gradients[block * size], size, T(0));
    }
  }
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
    ClusterSums<T> sums{Partial<double>({0, header.systems}),
                        Buffer<Mat3<double>>::zeros(boxes),
                        {},
                        {},
                        std::vector<Buffer<double>>(tables)};
    for (int k = 0; k < tables; ++k) sums.d_tables[k] = Buffer<double>::zeros(table_sizes[k]);
    const Group* begin =
        std::partition_point(first, last, [&](const Group& g) { return g.begin < words.begin; });
    const Group* end =
        std::partition_point(begin, last, [&](const Group& g) { return g.begin < words.end; });
    sums.reach(header, begin, end, record);
    run(sums, begin, end);
    return sums;
  });
}

// Sums the tasks' gradients, whose records have `record` values for each cluster.
// `scatter(clusters, total)` takes those of one system, from the first's record on, and returns Σ
// wrap ⊗ gradient.
template <class T>
TORCHFF_OUTLINE void sum_records(const ClusterList& list, const std::vector<ClusterSums<T>>& tasks,
                                 int record, T* d_box,
                                 FunctionRef<Mat3<double>(Range, const T*)> scatter) {
  const int64_t systems = d_box ? list.header->systems : 0;
  const auto moments = map_ranges(
      tasks[0].reached.size(), kAtomsPerTask / kClusterSize / kClustersPerBlock, [&](Range blocks) {
        auto own = Buffer<Mat3<double>>::zeros(systems);
        const int64_t size = kClustersPerBlock * record;
        const Buffer<T> room(size);
        T* __restrict total = room.data();
        for (int64_t block = blocks.begin; block < blocks.end; ++block) {
          std::fill_n(total, size, T(0));
          for (const ClusterSums<T>& task : tasks) {
            if (!task.reached[block]) continue;
            const T* part = &task.gradients[block * size];
            for (int64_t i = 0; i < size; ++i) total[i] += part[i];
          }
          const int64_t first = block * kClustersPerBlock;
          const Range clusters{first, std::min(first + kClustersPerBlock, list.header->clusters)};
          list.for_runs(clusters, [&](int64_t s, Range run) {
            const Mat3<double> moment = scatter(run, total + (run.begin - first) * record);
            if (d_box) own[s] += moment;
          });
        }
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
