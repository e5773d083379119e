// The tile list: its layout in a tensor of bytes.
//
// Atoms are sorted along a space-filling curve into blocks of 32. A tile is one block with 32
// neighbors, each chosen singly. The host cannot know how many tiles there are without waiting, so
// the tensor has spare room, and a tree of bounding boxes from which tiles can be found again.
// Each system of a batch has a run of blocks to itself.
#pragma once

#include "common/brick_frame.h"
#include "common/cuda/faults.h"
#include "common/list_rules.h"

namespace torchff::TORCHFF_ISA {

// In the brick's frame, in units of the list's radius, so that float32 serves any units.
struct alignas(16) SearchPoint {
  Vec3<float> position;
};

struct alignas(16) SearchBox {
  Vec3<float> low, high;
};

struct alignas(16) TileEntry {
  int32_t slot;
  uint32_t pairs;       // a bit for each atom of the block that is near it and not excluded
  Vec3<int16_t> steps;  // reduced lattice vectors that are added to it
};

struct Tile {
  TileEntry entries[kWarpSize];
  int32_t block, system;
};

// An atom's exclusions form a chain. Links 2n and 2n + 1 are the two ends of row n.
struct ExclusionLink {
  int32_t partner, next;
};

// Blocks, then boxes of 32 blocks, then boxes of 32 of those.
inline constexpr int kTreeLevels = 3;

// What fixes the size of each array.
struct TileShape {
  int64_t atoms, systems, exclusions, capacity;

  // With a spare block for each system, its place follows from its first atom alone.
  static TORCHFF_INLINE int64_t first_block(const Batch& batch, int64_t system) {
    return batch.begin(system) / kWarpSize + system;
  }
  TORCHFF_INLINE int64_t blocks() const { return atoms / kWarpSize + systems; }
  TORCHFF_INLINE int64_t nodes(int level) const { return divide_up(blocks(), 1 << 5 * level); }
  TORCHFF_INLINE int64_t slots() const { return blocks() * kWarpSize; }
};

struct alignas(16) TileHeader {
  static constexpr uint64_t kTag = 0x316c697466666374;
  static constexpr int32_t kMostSteps = std::numeric_limits<int16_t>::max();

  uint64_t tag;
  TileShape shape;
  unsigned long long tiles;  // that are needed. Beyond the capacity, none of those stored is used.
  int32_t most_steps;        // along one lattice vector
  int32_t failed;            // if so, the rest of the list means nothing
};

struct alignas(16) TileSystem {
  ListScope scope;
  int64_t first_block;
  BrickFrame brick;
  double scale;          // from lengths to the units of the search
  Mat3<double> lattice;  // the brick's, in those units
};

// Each atom may use half of what a pair may, so no thread needs to know of another's atom.
TORCHFF_DEVICE bool stays_within(const Leeway& leeway, const Vec3<double>& origin,
                                 const Vec3<double>& now) {
  return leeway.squared_move(origin, now) <= square(leeway.distance / 2);
}

// A view. Making one reads nothing, so the host can do it too.
struct TileList {
  TileShape shape;
  TileHeader* header;
  TileSystem* systems;
  Vec3<double>* origins;  // where the atoms were when they were sorted
  Slot* slots;            // the empty ones follow each system's atoms
  int32_t *slot_of_atom, *system_of_block;
  SearchPoint* points;
  SearchBox* boxes[kTreeLevels];
  int32_t* first_links;
  ExclusionLink* links;
  Tile* tiles;
  int64_t fixed_bytes = 0;  // before the tiles

  TORCHFF_INLINE TileList(const void* bytes, const TileShape& sizes) : shape(sizes) {
    const auto place = [&](auto*& array, int64_t count) {
      array = reinterpret_cast<std::remove_reference_t<decltype(array)>>(uintptr_t(bytes) +
                                                                         fixed_bytes);
      fixed_bytes += divide_up(count * sizeof *array, 16) * 16;
    };
    place(header, 1), place(systems, shape.systems), place(origins, shape.atoms),
        place(slots, shape.slots());
    place(slot_of_atom, shape.atoms), place(system_of_block, shape.blocks()),
        place(points, shape.slots());
    TORCHFF_UNROLL
    for (int level = 0; level < kTreeLevels; ++level) place(boxes[level], shape.nodes(level));
    place(first_links, shape.atoms), place(links, 2 * shape.exclusions), place(tiles, 0);
  }

  TORCHFF_DEVICE int system_of(int block) const {
    return int(std::min(uint32_t(system_of_block[block]), uint32_t(shape.systems - 1)));
  }
  TORCHFF_INLINE int64_t bytes() const { return fixed_bytes + shape.capacity * sizeof(Tile); }
};

// An argument that should be a list. Only the device can tell.
struct ListBytes {
  const TileHeader* header = nullptr;
  int64_t size = 0;
  const char* name = nullptr;

  static ListBytes checked_from(const Call& call, const char* name) {
    const uint8_t* bytes = checked<uint8_t>(call, name, {kAny});
    const int64_t size = length_of(call, name);
    if (size < int64_t(sizeof(TileHeader)) || uintptr_t(bytes) % alignof(TileHeader))
      refuse_list(name);
    return {reinterpret_cast<const TileHeader*>(bytes), size, name};
  }

  // Checks the sizes. Whoever follows an index in the list checks that index.
  TORCHFF_INLINE bool agrees_with(const TileHeader& own) const {
    const uint64_t limit = size;
    return own.tag == TileHeader::kTag && own.most_steps == TileHeader::kMostSteps &&
           uint64_t(own.shape.atoms) <= limit && uint64_t(own.shape.systems) <= limit &&
           (own.shape.systems > 0 || own.shape.atoms == 0) &&
           uint64_t(own.shape.exclusions) <= limit && uint64_t(own.shape.capacity) <= limit &&
           TileList(header, own.shape).bytes() == size;
  }

  TORCHFF_DEVICE TileList view() const { return {header, header->shape}; }
};

}  // namespace torchff::TORCHFF_ISA
