// Finds the clusters near each cluster. Both kinds of neighbor list are made from this.
#pragma once

#include <atomic>

#include "common/cpu/quads.h"
#include "nblist/cpu/cluster_grid.h"
#include "nblist/cpu/exclusions.h"
#include "nblist/cpu/search_guard.h"

namespace torchff::TORCHFF_ISA {

// Bits as in Neighbor. `near` may hold pairs a rounding error beyond the radius, and misses none.
struct Candidate {
  int32_t cluster;
  uint16_t allowed, near;
  uint16_t inner;  // those within the inner radius
};

// A cluster's pairs with itself, once each.
inline constexpr uint16_t kAboveDiagonal = 0b0000'1000'1100'1110;

struct SearchOptions {
  double radius;
  Excluded excluded;
  bool nearest_only = false;  // images that cannot be a pair's nearest may be left out
  const bool* leading = nullptr;
  // By default, the largest that rounding cannot bring a pair into from beyond `radius`.
  std::optional<double> inner_radius{};
};

// Searching costs this much more than a simple pass over the atoms.
inline constexpr int64_t kSearchedAtomsPerTask = kAtomsPerTask / 32;

template <class T, class S>
class ClusterSearch {
 public:
  const ClusterGrid<S> grid;

  ClusterSearch(const System<T>& system, Brick& brick, const SystemExclusions& exclusions,
                const SearchOptions& options)
      : grid(brick, system.atoms, options.radius, options.leading),
        system_(system),
        brick_(brick),
        exclusions_(exclusions),
        options_(options) {
    // Only converting, rotating and wrapping the coordinates make errors that grow with them.
    const bool exact = brick.cell.rank == 0 && sizeof(S) >= sizeof(T);
    const double slack =
        16 * std::numeric_limits<S>::epsilon() * (options.radius + (exact ? 0 : brick.reach()));
    const double inner = options.inner_radius.value_or(options.radius - slack);
    radius_ = S(options.radius + slack);
    inner_radius2_ = inner > 0 ? S(square(inner)) : S(-1);
  }

  // Calls `visit(part, cluster, shift, first, last)` with runs of candidates, and returns the parts
  // in order. Each pair of atoms and image comes once. Threads take the parts as they come free.
  template <class Part, class Visit>
  std::vector<Part> run(const Visit& visit) const {
    constexpr int64_t kClustersPerPart = 64;
    std::vector<Part> parts((grid.size() + kClustersPerPart - 1) / kClustersPerPart);
    std::atomic<int64_t> next = 0;
    run_tasks(task_count(parts.size(), 1), [&](int) {
      Scratch scratch(grid.size());
      Part part;
      for (int64_t index; (index = next++) < int64_t(parts.size());) {
        part.clear();
        const int64_t end = std::min(grid.size(), (index + 1) * kClustersPerPart);
        for (int64_t cluster = index * kClustersPerPart; cluster < end; ++cluster) {
          search(int32_t(cluster), scratch, [&](const Vec3<int32_t>& shift, const Candidate* last) {
            visit(part, int32_t(cluster), shift, scratch.found.data(), last);
          });
        }
        parts[index] = part;  // a copy has no spare capacity
      }
    });
    return parts;
  }

  // Calls `visit(first, last)` with the runs of one cluster in every `stride`.
  template <class Visit>
  TORCHFF_OUTLINE void sample(int64_t stride, const Visit& visit) const {
    Scratch scratch(grid.size());
    const Candidate* first = scratch.found.data();
    for (int64_t cluster = stride / 2; cluster < grid.size(); cluster += stride)
      search(int32_t(cluster), scratch, [&](auto&&, const Candidate* last) { visit(first, last); });
  }

 private:
  using Tile = Pack<S, kClusterSize * kClusterSize>;
  static constexpr int kRunLength = 8;
  using Run = Vector<int32_t, kRunLength>;

  // One thread's working memory.
  struct Scratch {
    Buffer<int32_t> listed;
    Buffer<Candidate> found;
    Buffer<int32_t> places;  // where each cluster is in `found`, if it is there

    explicit Scratch(int64_t clusters)
        : listed(clusters + kRunLength),
          found(clusters + 1),
          places(Buffer<int32_t>::zeros(clusters)) {}
  };

  const System<T>& system_;
  const Brick& brick_;
  const SystemExclusions exclusions_;
  const SearchOptions options_;
  S radius_, inner_radius2_;

  // The multiples of one lattice vector that bring [low, high] within reach of any atom.
  Range steps_along(int axis, double low, double high, bool not_negative) const {
    if (axis >= brick_.cell.rank) return {0, 1};
    const double most = options_.nearest_only ? kMostStepsToNearest : kInfinity,
                 edge = brick_.lattice[axis][axis];
    const double first = std::ceil((brick_.bounds.low[axis] - radius_ - high) / edge);
    const double last = std::floor((brick_.bounds.high[axis] + radius_ - low) / edge);
    return {int64_t(std::max(first, not_negative ? 0 : -most)), int64_t(std::min(last, most)) + 1};
  }

  // Of a shift and its opposite, only the one whose last nonzero step is positive is searched.
  template <class Report>
  void search(int32_t cluster, Scratch& scratch, const Report& report) const {
    const S* record = &grid.positions[int64_t(cluster) * grid.kRecord];
    Bounds own;
    for (int lane = 0; lane < kClusterSize; ++lane) {
      const Vec3<double> position{record[lane], record[kClusterSize + lane],
                                  record[2 * kClusterSize + lane]};
      own.add(position, position);
    }
    const Mat3<double>& lattice = brick_.lattice;
    const Range zs = steps_along(2, own.low.z, own.high.z, true);
    for (int64_t z = zs.begin; z < zs.end; ++z) {
      const Vec3<double> layer = lattice[2] * double(z);
      const Range ys = steps_along(1, own.low.y + layer.y, own.high.y + layer.y, z == 0);
      for (int64_t y = ys.begin; y < ys.end; ++y) {
        const Vec3<double> line = layer + lattice[1] * double(y);
        const Range xs = steps_along(0, own.low.x + line.x, own.high.x + line.x, z == 0 && y == 0);
        for (int64_t x = xs.begin; x < xs.end; ++x) {
          const bool central = x == 0 && y == 0 && z == 0;
          const Candidate* last =
              collect(cluster, own, line + lattice[0] * double(x), central ? cluster : 0, scratch);
          if (last == scratch.found.data()) continue;
          // A cluster is its own first candidate.
          if (central) scratch.found[0].allowed &= kAboveDiagonal;
          const Vec3<double> steps{double(x), double(y), double(z)};
          const Vec3<int32_t> shift = (steps * brick_.cell.transform).as<int32_t>();
          exclude(cluster, shift, scratch, last);
          report(shift, last);
        }
      }
    }
  }

  // The clusters from `lowest` on whose bounds come near [low, high], in rising order. Listing them
  // before testing any saves the test a short loop, and a mispredicted branch, for each column.
  int32_t* shortlist(const Vec3<S>& low, const Vec3<S>& high, int32_t lowest, int32_t* next) const {
    const S radius2 = square(radius_);
    const Range slabs = grid.slabs.overlapping({0, grid.slabs.size()}, low.x, high.x, radius_);
    for (int64_t slab = slabs.begin; slab < slabs.end; ++slab) {
      const Range all = grid.slabs.parts(slab);
      if (grid.columns.first[all.end] <= lowest) continue;
      const S left_for_y = std::max(S(0), radius2 - square(grid.slabs.gap(slab, low.x, high.x)));
      const Range columns = grid.columns.overlapping(all, low.y, high.y, sqrt(left_for_y));
      for (int64_t column = columns.begin; column < columns.end; ++column) {
        const S left_for_z = left_for_y - square(grid.columns.gap(column, low.y, high.y));
        Range clusters =
            grid.clusters_near(column, low.z, high.z, sqrt(std::max(S(0), left_for_z)));
        clusters.begin = std::max<int64_t>(clusters.begin, lowest);
        int64_t written = 0;
        do {
          const Run run = Run{0, 1, 2, 3, 4, 5, 6, 7} + int32_t(clusters.begin + written);
          std::memcpy(next + written, &run, sizeof run);
        } while ((written += kRunLength) < clusters.size());
        next += std::max<int64_t>(0, clusters.size());
      }
    }
    return next;
  }

  // Those of them that have an atom near the moved cluster.
  Candidate* collect(int32_t cluster, const Bounds& own, const Vec3<double>& offset, int32_t lowest,
                     Scratch& scratch) const {
    const S* positions = grid.positions.data();
    const Vec3<Tile> atoms = own_atoms(positions + int64_t(cluster) * grid.kRecord, offset.as<S>());
    const int32_t* last =
        shortlist((own.low + offset).template as<S>(), (own.high + offset).template as<S>(), lowest,
                  &scratch.listed[0]);

    static constexpr uint16_t kColumns[] = {0, 0x1111, 0x3333, 0x7777, 0xFFFF};
    const uint8_t* sizes = grid.sizes.data();
    const uint16_t rows = uint16_t((1 << kClusterSize * sizes[cluster]) - 1);
    const Tile limit(square(radius_)), inner_limit(inner_radius2_);
    Candidate* found = scratch.found.data();
    int32_t *places = scratch.places.data(), count = 0;
    for (const int32_t* listed = scratch.listed.data(); listed < last; ++listed) {
      const int32_t other = *listed;
      const Tile r2 = squared_norm(other_atoms(positions + int64_t(other) * grid.kRecord) - atoms);
      const uint16_t near = uint16_t(bits_at_most(r2, limit));
      found[count] = {other, uint16_t(rows & kColumns[sizes[other]]), near,
                      uint16_t(bits_at_most(r2, inner_limit))};
      places[other] = count;
      count += near != 0;
    }
    return found + count;
  }

  void exclude(int32_t cluster, const Vec3<int32_t>& shift, Scratch& scratch,
               const Candidate* last) const {
    for (int row = 0; row < grid.sizes[cluster]; ++row) {
      const Slot& own = grid.slots[int64_t(cluster) * kClusterSize + row];
      const int32_t* end = exclusions_.end(own.atom);
      for (const int32_t* partner = exclusions_.begin(own.atom); partner < end; ++partner) {
        const int32_t slot = grid.slot_of_atom[*partner], wanted = slot / kClusterSize;
        Candidate* other = &scratch.found[scratch.places[wanted]];
        if (other >= last || other->cluster != wanted) continue;
        if (options_.excluded == Excluded::kNearestImage &&
            !(grid.slots[slot].wrap - own.wrap - shift ==
              nearest_shift(system_.coords, brick_.cell, own.atom, *partner))) {
          continue;
        }
        other->allowed &= uint16_t(~(1 << (row * kClusterSize + slot % kClusterSize)));
      }
    }
  }
};

// Calls `body(search)`, in single precision unless the atoms are too far apart for it.
template <class T, class Body>
auto with_search(const System<T>& system, const Cell<double>& cell,
                 const SystemExclusions& exclusions, const SearchOptions& options,
                 const SearchGuard& guard, const Body& body) {
  if (!options.nearest_only && !is_searchable(cell, system.atoms, options.radius)) {
    refuse_search(options.radius, cell.shortest);
  }
  Brick brick(system, cell);
  const auto guarded = [&](const auto& search) {
    guard.foresee(search, system.atoms, image_count(cell, options.radius),
                  options.nearest_only ? 1 : kInfinity);
    return body(search);
  };
  const double scale = std::max(brick.reach(), options.radius);
  if (brick.reach() < 1e3 * options.radius && scale > 1e-6 && scale < 1e12) {
    return guarded(ClusterSearch<T, float>(system, brick, exclusions, options));
  }
  return guarded(ClusterSearch<T, double>(system, brick, exclusions, options));
}

// Calls `visit(i, j, shift)` for each set bit, where x[j] − x[i] + shift·box is the pair's vector.
template <class Visit>
void for_each_pair(const Slot* slots, int64_t cluster, const Vec3<int32_t>& shift, int64_t other,
                   uint32_t pairs, const Visit& visit) {
  for (; pairs; pairs &= pairs - 1) {
    const int bit = __builtin_ctz(pairs);
    const Slot& i = slots[cluster * kClusterSize + bit / kClusterSize];
    const Slot& j = slots[other * kClusterSize + bit % kClusterSize];
    visit(i.atom, j.atom, j.wrap - i.wrap - shift);
  }
}

}  // namespace torchff::TORCHFF_ISA
