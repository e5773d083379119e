// Fills all of a list but its tiles: the sorted atoms, their bounding boxes and their exclusions.
#pragma once

#include "nblist/cuda/curve.h"
#include "nblist/cuda/plan.h"
#include "nblist/cuda/sort.h"

namespace torchff::TORCHFF_ISA {

// Points too far out for float32 are drawn in. That brings none of them farther apart.
TORCHFF_DEVICE Vec3<float> search_point(const TileSystem& system, const Vec3<double>& origin,
                                        Vec3<double>& steps) {
  Vec3<double> point = system.brick.wrap(origin, steps) * system.scale;
  TORCHFF_UNROLL
  for (int axis = 0; axis < 3; ++axis) point[axis] = fmax(-1e18, fmin(point[axis], 1e18));
  return point.as<float>();
}

TORCHFF_DEVICE void copy_list(const TileList& from, const TileList& to, int64_t tiles) {
  struct alignas(16) Chunk {
    uint64_t words[2];
  };
  const int64_t chunks =
      (to.fixed_bytes - sizeof(TileHeader) + tiles * sizeof(Tile)) / sizeof(Chunk);
  TORCHFF_EACH_ITEM(i, chunks)
  reinterpret_cast<Chunk*>(to.systems)[i] = reinterpret_cast<const Chunk*>(from.systems)[i];
}

template <class T>
__global__ void copy_or_key_atoms(SearchRequest<T> request, TileList list, const Plan* plan,
                                  KeyFormat format, uint64_t* keys, Status status) {
  if (plan->copies) copy_list(request.previous.view(), list, list.header->tiles);
  if (!plan->sorts) return;
  if (*status.failed) return void(list.header->failed = true);
  TORCHFF_EACH_ITEM(atom, list.shape.atoms) {
    const Vec3<double> origin = list.origins[atom] =
        Vec3<double>::load(request.system.coords + 3 * atom);
    Vec3<double> steps;
    const int64_t system = request.system.system_of(atom);
    const TileSystem& own = list.systems[system];
    keys[atom] = format.key(own, system, search_point(own, origin, steps), atom);
    list.first_links[atom] = -1;
    if (norm(steps) < kMostCells) continue;
    status.fail(Problem::kFarAtom, nullptr, atom, norm(steps));
    list.header->failed = true;
  }
}

// All lanes take part.
TORCHFF_DEVICE void store_joint_box(SearchBox box, SearchBox& joint) {
  TORCHFF_UNROLL
  for (int axis = 0; axis < 3; ++axis) {
    box.low[axis] = warp_reduce(box.low[axis], [](float a, float b) { return fminf(a, b); });
    box.high[axis] = warp_reduce(box.high[axis], [](float a, float b) { return fmaxf(a, b); });
  }
  if (lane_index() == 0) joint = box;
}

// The order of a chain of exclusions varies from run to run, which changes no result.
static __global__ void fill_blocks(TileList list, ExclusionTable exclusions, const Plan* plan,
                                   KeyFormat format, const uint64_t* sorted_keys) {
  if (!plan->sorts || list.header->failed) return;
  const Batch& batch = exclusions.batch;
  TORCHFF_EACH_ITEM(slot, list.shape.slots()) {
    const int64_t block = slot / kWarpSize;
    const int64_t system = last_at_most(
        block, list.shape.systems, [&](int64_t s) { return TileShape::first_block(batch, s); });
    const int64_t place = slot - TileShape::first_block(batch, system) * kWarpSize;
    constexpr float kFar = std::numeric_limits<float>::max();
    SearchBox box{{kFar, kFar, kFar}, {-kFar, -kFar, -kFar}};
    list.system_of_block[block] = int32_t(system);
    list.slots[slot] = {-1, {}}, list.points[slot] = {};
    if (place < batch.size(system)) {
      const int32_t atom = format.atom_of(sorted_keys[batch.begin(system) + place]);
      Vec3<double> steps;
      box.low = box.high = search_point(list.systems[system], list.origins[atom], steps);
      list.points[slot] = {box.low};
      list.slots[slot] = {atom, steps.as<int32_t>()};
      list.slot_of_atom[atom] = int32_t(slot);
    }
    store_joint_box(box, list.boxes[0][block]);
  }
  TORCHFF_EACH_ITEM(end, 2 * exclusions.total()) {
    const int32_t next = atomicExch(list.first_links + exclusions.atom(end), int32_t(end));
    list.links[end] = {int32_t(exclusions.atom(end ^ 1)), next};
  }
}

static __global__ void join_boxes(const SearchBox* boxes, int64_t count, SearchBox* joint,
                                  const TileHeader* header, const Plan* plan) {
  if (!plan->sorts || header->failed || warp_index() * kWarpSize >= count) return;
  store_joint_box(boxes[std::min(thread_index(), count - 1)], joint[warp_index()]);
}

struct SortedAtoms {
  Tensor bytes;
  TileList list;
  const Plan* plan;
  Status status;
};

template <class T>
SortedAtoms sort_atoms(Work& work, const Call& call, const SearchRequest<T>& request,
                       int64_t capacity) {
  const TileShape shape{request.system.atoms, request.system.systems, request.exclusions.total(),
                        capacity};
  const Tensor bytes = empty_beside<uint8_t>(call.first(), {TileList(nullptr, shape).bytes()});
  const TileList list(data_of<uint8_t>(bytes), shape);
  Plan* plan = work.allocate<Plan>(1);
  SystemPlan* systems = work.allocate<SystemPlan>(shape.systems);
  uint64_t* keys = work.allocate<uint64_t>(shape.atoms);
  const Status status = work.new_status(request.system);
  const KeyFormat format(request.system);
  const int64_t items = std::max(shape.slots(), 2 * shape.exclusions);

  work.over_items(compare_boxes<T>, shape.systems, request, plan, systems, status);
  work.over_items(compare_atoms<T>, items, request, plan, systems, status);
  work.over_items(decide<T>, shape.systems, request, list, plan, systems, status);
  work.over_items(copy_or_key_atoms<T>, std::max(shape.atoms, request.previous.size / 64), request,
                  list, plan, format, keys, status);
  const uint64_t* sorted = sort_keys(work, keys, shape.atoms, &plan->sorts);
  work.over_items(fill_blocks, items, list, request.exclusions, plan, format, sorted);
  for (int level = 1; level < kTreeLevels; ++level) {
    work.over_warps(join_boxes, shape.nodes(level), list.boxes[level - 1], shape.nodes(level - 1),
                    list.boxes[level], list.header, plan);
  }
  return {bytes, list, plan, status};
}

}  // namespace torchff::TORCHFF_ISA
