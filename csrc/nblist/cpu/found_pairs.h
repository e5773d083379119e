// The pairs within a cutoff, held as bits until their number is known.
#pragma once

#include "nblist/cpu/cluster_search.h"
#include "nblist/pair_rule.h"

namespace torchff::TORCHFF_ISA {

// Three counts of lattice vectors, and a spare lane that lets them fill a register.
using Steps = Vector<int32_t, 4>;

// A slot's atom, with all that a pair needs of it.
struct Site {
  double position[4];  // wrapped
  Steps wrap;          // and the atom's number in the batch

  TORCHFF_INLINE int32_t atom() const { return wrap[3]; }
};

// Bits as in Candidate.
struct FoundTile {
  int32_t cluster, other;
  uint32_t pairs;
  Steps step;
};

struct FoundPart {
  std::vector<FoundTile> tiles;
  int64_t count = 0;  // of pairs

  TORCHFF_INLINE void add(const FoundTile& tile) {
    tiles.push_back(tile);
    count += __builtin_popcount(tile.pairs);
  }
  void clear() { tiles.clear(), count = 0; }
};

struct FoundSystem {
  Mat3<double> box;
  std::vector<FoundPart> parts;
  Buffer<Site> sites{};

  SearchSize size() const {
    SearchSize total;
    for (const FoundPart& part : parts) total.tiles += part.tiles.size(), total.pairs += part.count;
    return total;
  }

  template <class T, class SlotAt>
  void place(const T* coords, int64_t first_atom, int64_t slots, const SlotAt& slot_at) {
    sites = Buffer<Site>(slots);
    for_ranges(slots, kAtomsPerTask, [&](Range own) {
      for (int64_t index = own.begin; index < own.end; ++index) {
        const auto [atom, wrap] = slot_at(index);
        if (atom < 0) continue;
        const Vec3<double> x =
            Vec3<double>::load(coords + 3 * int64_t(atom)) + wrap.template as<double>() * box;
        sites[index] = {{x.x, x.y, x.z, 0},
                        Steps{wrap.x, wrap.y, wrap.z, int32_t(first_atom + atom)}};
      }
    });
  }
};

// Up to this many atoms without a box, trying every pair takes less time than sorting them.
inline constexpr int kMostToTryAll = 256;

template <class T>
FoundSystem try_all_pairs(const System<T>& system, int64_t first_atom, double cutoff) {
  using Quad = Pack<double, kClusterSize>;
  const int atoms = int(system.atoms), clusters = (atoms + kClusterSize - 1) / kClusterSize;
  FoundSystem found{{}, std::vector<FoundPart>(1)};
  found.place(system.coords, first_atom, atoms,
              [](int64_t atom) { return Slot{int32_t(atom), {}}; });
  double runs[3][kMostToTryAll];  // NaN in an empty slot fails every comparison
  for (int atom = 0; atom < clusters * kClusterSize; ++atom) {
    for (int axis = 0; axis < 3; ++axis)
      runs[axis][atom] = atom < atoms ? double(system.coords[3 * atom + axis]) : double(NAN);
  }
  FoundPart& part = found.parts[0];
  part.tiles.reserve(clusters * (clusters + 1) / 2);
  for (int cluster = 0; cluster < clusters; ++cluster) {
    for (int other = 0; other <= cluster; ++other) {
      const int j = other * kClusterSize;
      const Vec3<Quad> theirs{Quad::load(runs[0] + j), Quad::load(runs[1] + j),
                              Quad::load(runs[2] + j)};
      uint32_t pairs = 0;
      for (int row = 0; row < kClusterSize; ++row) {
        const int i = cluster * kClusterSize + row;
        const Vec3<Quad> own{Quad(runs[0][i]), Quad(runs[1][i]), Quad(runs[2][i])};
        pairs |= (squared_norm(theirs - own) <= Quad(square(cutoff))).bits() << row * kClusterSize;
      }
      part.add({cluster, other, other == cluster ? pairs & kAboveDiagonal : pairs, Steps{}});
    }
  }
  return found;
}

template <class T>
FoundSystem find_in_system(const System<T>& system, int64_t first_atom, int axes,
                           const SystemExclusions& exclusions, bool excludes, double cutoff,
                           bool nearest_only, const SearchGuard& guard) {
  if ((!system.box || !axes) && !excludes && system.atoms <= kMostToTryAll)
    return try_all_pairs(system, first_atom, cutoff);
  const Mat3<double> box = checked_box(system.box, axes);
  const Cell<double> cell = reduce_cell(box, system.box ? axes : 0);
  const PairRule rule = PairRule::of(cell, cutoff, nearest_only);
  const SearchOptions options{rule.radius, exclusion_rule(excludes, cell, cutoff), nearest_only};
  return with_search(system, cell, exclusions, options, guard, [&](const auto& search) {
    const Slot* slots = search.grid.slots.data();
    const auto keep = [&](FoundPart& part, int32_t cluster, const Vec3<int32_t>& step,
                          const Candidate* other, const Candidate* last) {
      for (; other < last; ++other) {
        uint32_t pairs = other->allowed & other->near;
        uint32_t doubtful = rule.picks_nearest ? pairs : pairs & ~other->inner;
        for (; doubtful; doubtful &= doubtful - 1) {
          const uint32_t bit = doubtful & -doubtful;
          for_each_pair(slots, cluster, step, other->cluster, bit,
                        [&](int64_t i, int64_t j, const Vec3<int32_t>& shift) {
                          if (!rule.accepts(system.coords, box, cell, i, j, shift)) pairs ^= bit;
                        });
        }
        part.add({cluster, other->cluster, pairs, Steps{step.x, step.y, step.z}});
      }
    };
    FoundSystem found{box, search.template run<FoundPart>(keep)};
    found.place(system.coords, first_atom, search.grid.slots.size(),
                [&](int64_t index) { return slots[index]; });
    return found;
  });
}

// For each byte, the places of its set bits.
struct SetBits {
  uint16_t places[256][8]{};
  uint8_t counts[256]{};

  constexpr SetBits() {
    for (int byte = 0; byte < 256; ++byte) {
      for (int bit = 0; bit < 8; ++bit) {
        if (byte >> bit & 1) places[byte][counts[byte]++] = uint16_t(bit);
      }
    }
  }

  // Writes eight values, and returns how many of them count.
  TORCHFF_INLINE int list(uint32_t byte, int first_bit, uint16_t* target) const {
    const auto own = bit_cast<Vector<uint16_t, 8>>(places[byte]) + uint16_t(first_bit);
    std::memcpy(target, &own, sizeof own);
    return counts[byte];
  }
};

// Consecutive pairs of one system. Either atom of a pair may be first.
struct PairRun {
  static constexpr int kTiles = 64, kTileBits = kClusterSize * kClusterSize;
  static constexpr int kMost = kTiles * kTileBits;

  int64_t start;
  int count, tile_count;
  const Site* sites;
  const FoundTile* tiles;
  const uint16_t* bits;  // counted through the tiles

  // Calls `visit(n, tile, i, j, shift)`, where the shift's spare lane is j's number less i's.
  template <class Visit>
  TORCHFF_INLINE void for_each(const Visit& visit) const {
    for (int64_t n = 0; n < count; ++n) {
      const size_t bit = bits[n], row = bit / kClusterSize;
      const FoundTile& tile = tiles[row / kClusterSize];
      const Site& i = sites[size_t(tile.cluster) * kClusterSize + row % kClusterSize];
      const Site& j = sites[size_t(tile.other) * kClusterSize + bit % kClusterSize];
      visit(n, row / kClusterSize, i, j, j.wrap - i.wrap - tile.step);
    }
  }
};

template <class T>
class FoundPairs {
 public:
  // The caller will allocate `pair_bytes` for each pair.
  FoundPairs(const Call& call, const PeriodicAxes& axes, bool nearest_only, int64_t pair_bytes) {
    const System<T> batch = checked_system<T>(call);
    systems_.resize(batch.systems);
    const double cutoff = positive_number(call, "cutoff");
    check_atoms(batch);
    const Exclusions exclusions(call, batch);
    // Lists of nearest images come with a 32-bit count.
    SearchGuard guard(batch, cutoff, {0, sizeof(FoundTile), double(pair_bytes)},
                      nearest_only ? INT32_MAX : kMostPairs);
    for_systems(batch, kSearchedAtomsPerTask, [&](int64_t s) {
      systems_[s] = find_in_system(batch.part(s), batch.begin(s), axes.of(s), exclusions.of(s),
                                   !exclusions.empty(), cutoff, nearest_only, guard);
      guard.add(s, systems_[s].size());
    });
    for (const FoundSystem& system : systems_) {
      for (const FoundPart& part : system.parts) count_ += part.count;
    }
    check_memory(kPairsInReach, double(count_) * pair_bytes, kAskForUnits);
  }

  int64_t count() const { return count_; }

  // Calls `visit(run, box)` until it has seen them all, from several threads.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for_ranges(count_, kAtomsPerTask, [&](Range share) {
      int64_t start = 0;
      for (const FoundSystem& system : systems_) {
        for (const FoundPart& part : system.parts) {
          if (start < share.end && start + part.count > share.begin)
            visit_part(system, part, start, share, visit);
          start += part.count;
        }
      }
    });
  }

 private:
  std::vector<FoundSystem> systems_;
  int64_t count_ = 0;

  // A thread takes the tiles that begin in its share. It lists the set bits of many tiles first,
  // since a loop over those of each would end in a mispredicted branch.
  template <class Visit>
  static void visit_part(const FoundSystem& system, const FoundPart& part, int64_t index,
                         Range share, const Visit& visit) {
    static constexpr SetBits kSetBits;
    const FoundTile *next = part.tiles.data(), *const last = next + part.tiles.size();
    for (; next < last && index < share.begin; ++next) index += __builtin_popcount(next->pairs);
    while (next < last && index < share.end) {
      const FoundTile* const tiles = next;
      uint16_t bits[PairRun::kMost];
      int count = 0;
      for (; next < last && next - tiles < PairRun::kTiles && index + count < share.end; ++next) {
        const int first_bit = int(next - tiles) * PairRun::kTileBits;
        count += kSetBits.list(next->pairs & 0xFF, first_bit, bits + count);
        count += kSetBits.list(next->pairs >> 8, first_bit + 8, bits + count);
      }
      visit(PairRun{index, count, int(next - tiles), system.sites.data(), tiles, bits}, system.box);
      index += count;
    }
  }
};

}  // namespace torchff::TORCHFF_ISA
