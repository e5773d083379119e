// A warp finds the tiles of one block, by walking the tree of bounding boxes.
#pragma once

#include "common/cuda/tile_list.h"

namespace torchff::TORCHFF_ISA {

// Each pair of atoms and image comes once over all the blocks, in an order fixed by the list alone.
// The bits of an entry may hold pairs a rounding error beyond the radius, and miss none.
class TileSearch {
 public:
  // One warp's share of shared memory.
  struct Memory {
    SearchPoint own[kWarpSize];
    TileEntry waiting[2 * kWarpSize];
  };

  TORCHFF_DEVICE TileSearch(const TileList& list, int block, Memory& memory)
      : list_(list),
        system_(list.systems[list.system_of(block)]),
        memory_(memory),
        block_(block),
        own_(list.boxes[0][block]),
        first_block_(int(std::min(uint64_t(system_.first_block), uint64_t(block)))),
        end_slot_(int(std::min(uint64_t(first_block_) * kWarpSize + system_.scope.atoms,
                               uint64_t(list.shape.slots())))) {}

  // All lanes call `visit(entry)` together, once for each tile. Exclusions are still in it.
  template <class Visit>
  TORCHFF_DEVICE void run(const Visit& visit) {
    if (block_ * kWarpSize >= end_slot_) return;
    memory_.own[lane_index()] = list_.points[block_ * kWarpSize + lane_index()];
    __syncwarp();
    const Mat3<double>& lattice = system_.lattice;
    for (int z = first_step(2, 0), last_z = last_step(2, 0); z <= last_z; ++z) {
      const Vec3<double> layer = lattice[2] * double(z);
      for (int y = first_step(1, layer.y), last_y = last_step(1, layer.y); y <= last_y; ++y) {
        const Vec3<double> line = layer + lattice[1] * double(y);
        for (int x = first_step(0, line.x), last_x = last_step(0, line.x); x <= last_x; ++x) {
          steps_ = {int16_t(x), int16_t(y), int16_t(z)};
          offset_ = (line + lattice[0] * double(x)).as<float>();
          constexpr int kTop = kTreeLevels - 1;
          for (int first = first_node(kTop); first <= last_node(kTop); first += kWarpSize) {
            descend<kTop>(first, visit);
          }
        }
      }
    }
    if (waiting_ == 0) return;
    visit(lane_index() < waiting_ ? memory_.waiting[lane_index()]
                                  : TileEntry{block_ * kWarpSize, 0, {}});
  }

 private:
  const TileList& list_;
  const TileSystem& system_;
  Memory& memory_;
  const int block_;
  const SearchBox own_;
  const int first_block_, end_slot_;  // of the block's system
  Vec3<int16_t> steps_;
  Vec3<float> offset_;
  int waiting_ = 0;

  TORCHFF_DEVICE int first_node(int level) const { return first_block_ >> 5 * level; }
  TORCHFF_DEVICE int last_node(int level) const { return (end_slot_ - 1) >> 5 * (level + 1); }

  static TORCHFF_DEVICE float largest(const Vec3<float>& v) {
    return fmaxf(abs(v.x), fmaxf(abs(v.y), abs(v.z)));
  }

  // The squared radius, with room for rounding in numbers of the given size.
  TORCHFF_DEVICE float reach2(float magnitude) const {
    return square(1 + 4e-7f * (4 + 2 * magnitude + largest(offset_)));
  }

  // The first and last multiples of a lattice vector that bring the brick, already moved by `base`,
  // within reach of the block.
  TORCHFF_DEVICE int first_step(int axis, double base) const {
    return -steps_to(axis, base - own_.low[axis]);
  }
  TORCHFF_DEVICE int last_step(int axis, double base) const {
    return steps_to(axis, own_.high[axis] - base);
  }

  TORCHFF_DEVICE int steps_to(int axis, double distance) const {
    const TileHeader& header = *list_.header;
    if (axis >= system_.brick.cell.rank) return 0;
    const double steps = std::floor((distance + 1.00001) / system_.lattice[axis][axis] + 0.500001);
    return int(fmax(-1.0 * header.most_steps, fmin(steps, 1.0 * header.most_steps)));
  }

  TORCHFF_DEVICE bool is_near(const Vec3<float>& low, const Vec3<float>& high, float limit) const {
    Vec3<float> gap;
    TORCHFF_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      gap[axis] = fmaxf(0, fmaxf(low[axis] - own_.high[axis], own_.low[axis] - high[axis]));
    }
    return squared_norm(gap) <= limit;
  }

  // Of two blocks, the parity of their numbers picks the one that searches, which evens out the
  // work. A block meets its own images along the steps whose last nonzero one is positive.
  TORCHFF_DEVICE bool owns(int other) const {
    if (other == block_) return (steps_.z ? steps_.z : steps_.y ? steps_.y : steps_.x) >= 0;
    return ((other ^ block_) & 1) == (block_ < other);
  }

  template <int kLevel, class Visit>
  TORCHFF_DEVICE void descend(int first, const Visit& visit) {
    const int node = first + lane_index();
    bool near =
        node >= first_node(kLevel) && node <= last_node(kLevel) && (kLevel > 0 || owns(node));
    if (near) {
      const SearchBox box = list_.boxes[kLevel][node];
      near = is_near(box.low + offset_, box.high + offset_,
                     reach2(fmaxf(largest(box.low), largest(box.high))));
    }
    for (unsigned left = ballot(near); left; left &= left - 1) {
      const int child = (first + lowest_bit(left)) * kWarpSize;
      if constexpr (kLevel > 0) {
        descend<kLevel - 1>(child, visit);
      } else {
        test_atoms(child + lane_index(), visit);
      }
    }
  }

  template <class Visit>
  TORCHFF_DEVICE void test_atoms(int slot, const Visit& visit) {
    const Vec3<float> unmoved = list_.points[slot].position, position = unmoved + offset_;
    const float limit = reach2(largest(unmoved));
    uint32_t pairs = 0;
    if (slot < end_slot_ && is_near(position, position, limit)) {
      TORCHFF_UNROLL
      for (int i = 0; i < kWarpSize; ++i) {
        if (squared_norm(position - memory_.own[i].position) <= limit) pairs |= 1u << i;
      }
    }
    const int size = end_slot_ - block_ * kWarpSize;
    if (size < kWarpSize) pairs &= (1u << size) - 1;
    if (slot / kWarpSize == block_ && steps_ == Vec3<int16_t>{}) pairs &= lower_lanes();

    const unsigned found = ballot(pairs != 0);
    if (pairs) memory_.waiting[waiting_ + __popc(found & lower_lanes())] = {slot, pairs, steps_};
    waiting_ += __popc(found);
    __syncwarp();
    if (waiting_ < kWarpSize) return;
    const TileEntry entry = memory_.waiting[lane_index()];
    waiting_ -= kWarpSize;
    if (lane_index() < waiting_)
      memory_.waiting[lane_index()] = memory_.waiting[kWarpSize + lane_index()];
    __syncwarp();
    visit(entry);
  }
};

// The box's vectors that are added to an entry's atom.
TORCHFF_DEVICE Vec3<int32_t> shift_of(const TileList& list, const TileSystem& system,
                                      const TileEntry& entry) {
  return list.slots[entry.slot].wrap +
         (entry.steps.as<double>() * system.brick.cell.transform).as<int32_t>();
}

// An entry's bits, less those of the pairs that are excluded.
TORCHFF_DEVICE uint32_t without_exclusions(const TileList& list, int block,
                                           const TileEntry& entry) {
  const uint32_t atoms = uint32_t(list.shape.atoms), links = uint32_t(2 * list.shape.exclusions);
  const uint32_t atom = list.slots[entry.slot].atom;
  const TileSystem& system = list.systems[list.system_of(block)];
  uint32_t pairs = entry.pairs, link = pairs && atom < atoms ? list.first_links[atom] : links;
  for (uint32_t walked = 0; link < links && walked < links;
       ++walked, link = list.links[link].next) {
    const uint32_t partner = list.links[link].partner;
    if (partner >= atoms) break;
    const uint32_t slot = list.slot_of_atom[partner];
    if (slot / kWarpSize != uint32_t(block)) continue;
    if (system.scope.excluded == Excluded::kNearestImage &&
        !(shift_of(list, system, entry) - list.slots[slot].wrap ==
          nearest_shift(&list.origins->x, system.brick.cell, partner, atom))) {
      continue;
    }
    pairs &= ~(1u << slot % kWarpSize);
  }
  return pairs;
}

// For a kernel with a warp for each block: calls `visit(entry)` on each of its tiles.
template <class Visit>
TORCHFF_DEVICE void search_own_block(const TileList& list, const Visit& visit) {
  __shared__ TileSearch::Memory memory[kWarpsPerBlock];
  TileSearch(list, int(warp_index()), memory[threadIdx.x / kWarpSize]).run(visit);
}

}  // namespace torchff::TORCHFF_ISA
