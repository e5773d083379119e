// Sorts atoms into slabs along x, columns along y, and clusters of four along z.
//
// Only occupied slabs and columns exist, and their width follows the density that the atoms see
// around them. So empty space and outliers cost nothing.
#pragma once

#include <numeric>

#include "common/cpu/cluster_list.h"
#include "nblist/cpu/brick.h"
#include "nblist/cpu/level.h"

namespace torchff::TORCHFF_ISA {

// A counting sort into as many bins as points, then an insertion sort: linear for an even spread.
template <int kAxis>
void sort_along(Point* points, int64_t count, Point* scratch, std::vector<int32_t>& bins) {
  const auto key = [](const Point& point) { return point.position[kAxis]; };
  const auto before = [&](const Point& a, const Point& b) { return key(a) < key(b); };
  double low = kInfinity, high = -kInfinity;
  for (int64_t i = 0; i < count; ++i)
    low = std::min(low, key(points[i])), high = std::max(high, key(points[i]));
  if (!(low < high)) return;
  const double scale = (count - 1) / (high - low);
  if (!(scale > 0 && scale < kInfinity)) return std::sort(points, points + count, before);

  const auto bin = [&](const Point& point) { return int64_t((key(point) - low) * scale); };
  bins.assign(count + 1, 0);
  int32_t fullest = 0;
  for (int64_t i = 0; i < count; ++i) fullest = std::max(fullest, ++bins[bin(points[i]) + 1]);
  constexpr int kMostToInsert = 64;
  if (fullest > kMostToInsert) return std::sort(points, points + count, before);

  std::partial_sum(bins.begin(), bins.end(), bins.begin());
  for (int64_t i = 0; i < count; ++i) scratch[bins[bin(points[i])]++] = points[i];
  for (int64_t i = 0; i < count; ++i) {
    int64_t place = i;
    for (; place > 0 && before(scratch[i], points[place - 1]); --place)
      points[place] = points[place - 1];
    points[place] = scratch[i];
  }
}

// The edge of a cube that holds four atoms, at the density that they see within about `radius`.
inline double cluster_width(const Brick& brick, int64_t atoms, double radius) {
  Vec3<double> inverse_edges;
  double volume = 1;
  for (int axis = 0; axis < 3; ++axis) {
    const double extent = brick.bounds.high[axis] - brick.bounds.low[axis];
    const double edge = std::max(extent / std::max(1.0, std::floor(extent / radius)), radius / 16);
    inverse_edges[axis] = (1 - 1e-9) / edge;
    volume *= edge;
  }
  if (!(volume < kInfinity)) return kInfinity;
  int bits = 4;
  while (int64_t(1) << bits < atoms) ++bits;
  std::vector<int32_t> counts(size_t(1) << bits);
  double companions = 0;
  for (int64_t i = 0; i < atoms; ++i) {
    uint64_t hash = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const double cell =
          (brick.points[i].position[axis] - brick.bounds.low[axis]) * inverse_edges[axis];
      // In this order `min` drops a NaN, which a subnormal radius gives.
      hash = (hash + uint64_t(int64_t(std::min(1e18, cell)))) * 0x9E3779B97F4A7C15;
      hash ^= hash >> 29;
    }
    companions += 2 * counts[hash >> (64 - bits)]++;
  }
  return std::cbrt(kClusterSize * volume / std::max(companions / atoms, 0.5));
}

// S is the precision of the search.
template <class S>
struct ClusterGrid {
  static constexpr int kRecord = 3 * kClusterSize;

  Level<S> slabs, columns, clusters;
  std::vector<Slot> slots;
  std::vector<int32_t> slot_of_atom;
  std::vector<uint8_t> sizes;
  Buffer<S> positions;  // runs of x, y and z; empty slots repeat the first

  // Atoms that `leading` marks come first in their cluster.
  ClusterGrid(Brick& brick, int64_t atoms, double radius, const bool* leading)
      : slot_of_atom(atoms) {
    const double width = cluster_width(brick, atoms, radius);
    Point* points = brick.points.data();
    Buffer<Point> scratch(atoms);
    std::vector<int32_t> bins;
    sort_along<0>(points, atoms, scratch.data(), bins);
    std::vector<Run> slab_runs;
    cut<0>(points, {0, atoms}, width, slab_runs);

    std::vector<std::vector<Run>> column_runs(slab_runs.size());
    for_ranges(atoms, kAtomsPerTask / 4, [&](Range share) {
      std::vector<int32_t> own_bins;
      for (size_t slab = 0; slab < slab_runs.size(); ++slab) {
        const Range run = slab_runs[slab].points;
        if (run.begin < share.begin || run.begin >= share.end) continue;
        sort_along<1>(points + run.begin, run.size(), &scratch[run.begin], own_bins);
        cut<1>(points, run, width, column_runs[slab]);
        for (const Run& column : column_runs[slab]) {
          const Range own = column.points;
          sort_along<2>(points + own.begin, own.size(), &scratch[own.begin], own_bins);
        }
      }
    });

    std::vector<int32_t> starts;  // of each cluster, among the points
    for (size_t slab = 0; slab < slab_runs.size(); ++slab) {
      append(slabs, slab_runs[slab], columns.first.size());
      for (const Run& column : column_runs[slab]) {
        append(columns, column, starts.size());
        for (int64_t i = column.points.begin; i < column.points.end; i += kClusterSize)
          starts.push_back(int32_t(i));
      }
    }
    slabs.first.push_back(int32_t(columns.first.size()));
    columns.first.push_back(int32_t(starts.size()));
    starts.push_back(int32_t(atoms));
    fill_clusters(brick, starts, leading);
    make_rulers();
  }

  int64_t size() const { return int64_t(sizes.size()); }

  // Those of a column that come within `reach` of [from, to] along z, and perhaps a few more.
  TORCHFF_INLINE Range clusters_near(int64_t column, S from, S to, S reach) const {
    const Range rough = rulers_[column].around(from - reach, to + reach);
    constexpr int kMostUnrefined = 16;  // more may mean that a gap has made the bins coarse
    return rough.size() <= kMostUnrefined ? rough : clusters.overlapping(rough, from, to, reach);
  }

 private:
  std::vector<Ruler<S>> rulers_;
  Buffer<typename Ruler<S>::Mark> marks_;

  void make_rulers() {
    constexpr int kBins = Ruler<S>::kBinsPerPart;
    rulers_.resize(columns.size());
    marks_ = decltype(marks_)(kBins * size());
    for_ranges(columns.size(), 64, [&](Range own) {
      for (int64_t column = own.begin; column < own.end; ++column) {
        const Range parts = columns.parts(column);
        rulers_[column] = Ruler<S>(clusters, parts, &marks_[kBins * parts.begin]);
      }
    });
  }

  struct Run {
    Range points;
    double low, high;
  };

  static void append(Level<S>& level, const Run& run, size_t first) {
    level.low.push_back(S(run.low));
    level.high.push_back(S(run.high));
    level.first.push_back(int32_t(first));
  }

  // Cuts sorted points into runs about `width` long, of whole clusters where it can.
  template <int kAxis>
  static void cut(const Point* points, Range all, double width, std::vector<Run>& runs) {
    const auto at = [&](int64_t i) { return points[i].position[kAxis]; };
    for (int64_t begin = all.begin, end; begin < all.end; begin = end) {
      // Stretched so that no sliver is left at the end.
      const double left = at(all.end - 1) - at(begin), parts = rint(left / width);
      const double limit = parts > 1 ? at(begin) + std::min(left / parts, 2 * width) : kInfinity;
      for (end = begin + 1; end < all.end && at(end) <= limit;) ++end;
      const int64_t whole = begin + (end - begin + 2) / kClusterSize * kClusterSize;
      if (end < all.end && whole > begin && whole <= all.end && at(whole - 1) <= limit + width)
        end = whole;
      runs.push_back({{begin, end}, at(begin), at(end - 1)});
    }
  }

  void fill_clusters(const Brick& brick, const std::vector<int32_t>& starts, const bool* leading) {
    const int64_t count = int64_t(starts.size()) - 1;
    slots.resize(count * kClusterSize);
    sizes.resize(count);
    clusters.low.resize(count);
    clusters.high.resize(count);
    positions = Buffer<S>(count * kRecord);
    for_ranges(count, kAtomsPerTask / kClusterSize, [&](Range own) {
      for (int64_t cluster = own.begin; cluster < own.end; ++cluster) {
        const Point* members = &brick.points[starts[cluster]];
        const int size = sizes[cluster] = uint8_t(starts[cluster + 1] - starts[cluster]);
        clusters.low[cluster] = S(members[0].position.z);
        clusters.high[cluster] = S(members[size - 1].position.z);
        int order[kClusterSize] = {}, front = 0, back = size;
        for (int i = 0; i < size; ++i)
          order[!leading || leading[members[i].atom] ? front++ : --back] = i;
        for (int lane = 0; lane < kClusterSize; ++lane) {
          const Point& point = members[order[lane < size ? lane : 0]];
          const int64_t slot = cluster * kClusterSize + lane;
          slots[slot] = {lane < size ? point.atom : -1, brick.wraps[point.atom]};
          if (lane < size) slot_of_atom[point.atom] = int32_t(slot);
          for (int axis = 0; axis < 3; ++axis) {
            positions[cluster * kRecord + axis * kClusterSize + lane] = S(point.position[axis]);
          }
        }
      }
    });
  }
};

}  // namespace torchff::TORCHFF_ISA
