// Builds and refreshes tile lists.
#pragma once

#include "common/cuda/tile_search.h"
#include "nblist/cuda/tree.h"

namespace torchff::TORCHFF_ISA {

// Tiles are stored in the order in which warps come to them, but what each holds is fixed.
static __global__ void __launch_bounds__(kBlockSize, 1)
    find_tiles(const __grid_constant__ TileList list, const Plan* plan) {
  if (!plan->finds_tiles || list.header->failed || warp_index() >= list.shape.blocks()) return;
  search_own_block(list, [&](const TileEntry& entry) {
    const int64_t index = from_lane(lane_index() ? 0 : atomicAdd(&list.header->tiles, 1ull), 0);
    if (index >= list.shape.capacity) return;
    list.tiles[index].entries[lane_index()] = entry;
    if (lane_index() != 0) return;
    list.tiles[index].block = int32_t(warp_index());
    list.tiles[index].system = list.system_of(int(warp_index()));
  });
}

// How a list asks for more room. Lists with one key are taken to be the same list.
struct Growth {
  uint32_t key;
  bool possible;

  TORCHFF_INLINE volatile uint64_t& request(Mailbox& mailbox) const {
    return mailbox.requests[key % Mailbox::kRequests];
  }
};

// Apart from the search, so that every tile has a warp to hide the walks along the chains.
static __global__ void __launch_bounds__(kBlockSize)
    mask_tiles(const __grid_constant__ TileList list, const Plan* plan) {
  const int64_t tiles = list.header->tiles;
  if (!plan->finds_tiles || tiles > list.shape.capacity) return;
  TORCHFF_EACH_ITEM(item, tiles * kWarpSize) {
    Tile& tile = list.tiles[item / kWarpSize];
    TileEntry& entry = tile.entries[lane_index()];
    entry.pairs = without_exclusions(list, tile.block, entry);
  }
}

static __global__ void check_room(TileHeader* header, Growth growth, Status status) {
  const uint64_t tiles = header->tiles, capacity = header->shape.capacity;
  if (growth.possible && tiles > capacity - capacity / 16) {
    growth.request(*status.mailbox) =
        uint64_t(growth.key) << 32 | std::min<uint64_t>(tiles, 0xFFFFFFFF);
  }
  if (growth.possible || tiles <= capacity) return;
  status.fail(Problem::kFullList, nullptr, capacity, tiles);
  header->failed = true;
}

template <class T>
Tensor build_tiles(Work& work, const Call& call, const SearchRequest<T>& request, int64_t capacity,
                   const Growth& growth) {
  const SortedAtoms sorted = sort_atoms(work, call, request, capacity);
  const TileList& list = sorted.list;
  work.over_warps(find_tiles, list.shape.blocks(), list, sorted.plan);
  if (list.shape.exclusions) work.over_items(mask_tiles, capacity * kWarpSize, list, sorted.plan);
  work.launch(check_room, 1, 1, list.header, growth, sorted.status);
  return sorted.bytes;
}

template <class T>
Tensor refresh_cluster_list(const Call& call) {
  Work work(call);
  SearchRequest<T> request(call);
  request.skin = checked_skin(call);
  if (call.has("leading"))
    check_shape<bool>(call, "leading", {request.system.frame_atoms}, frame_count(call));
  if (call.has("previous")) request.previous = ListBytes::checked_from(call, "previous");

  const TileShape shape{request.system.atoms, request.system.systems, request.exclusions.total(),
                        0};
  const auto with_room = [&](int64_t tiles) { return tiles + tiles / 4 + shape.blocks() + 4; };
  const bool can_grow = !work.capturing();
  // The capacity is in the key, so that a list which took another's request cannot do so again.
  const auto growth_at = [&](int64_t capacity) {
    size_t key = std::hash<double>()(request.cutoff + request.skin);
    for (const int64_t size : {shape.atoms, shape.exclusions, capacity}) key = key * 1000003 + size;
    return Growth{uint32_t(key), can_grow};
  };
  const auto take_request = [&](int64_t capacity) {
    const Growth growth = growth_at(capacity);
    const uint64_t word = growth.request(work.mailbox());
    if (!can_grow || !word || word >> 32 != growth.key) return capacity;
    growth.request(work.mailbox()) = 0;
    return with_room(uint32_t(word));
  };
  const auto build = [&](int64_t capacity) {
    return build_tiles(work, call, request, capacity, growth_at(capacity));
  };

  const int64_t room = request.previous.size - TileList(nullptr, shape).fixed_bytes;
  if (room > 0 && room % sizeof(Tile) == 0) return build(take_request(room / sizeof(Tile)));
  if (!can_grow) {
    refuse(
        "previous must be a list for these atoms while a CUDA graph is captured: make a call "
        "before the capture");
  }
  // With no list to go by, count the tiles and wait for the answer.
  const Tensor counted = build(0);
  const TileHeader* header = data_of<TileHeader>(counted);
  const int64_t capacity = with_room(work.read(&header->tiles));
  work.raise_any_fault();
  take_request(capacity);  // one that is waiting came from an earlier list
  request.previous = {header, counted.size(0), "previous"};
  return build(capacity);
}

}  // namespace torchff::TORCHFF_ISA
