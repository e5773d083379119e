// The device decides whether an earlier list still serves, and describes the new one.
#pragma once

#include "common/cuda/tile_list.h"
#include "nblist/pair_rule.h"

namespace torchff::TORCHFF_ISA {

// From `exclusions`, (X, 2), or from the compressed rows `excl_row_ptr` and `excl_col_indices`.
struct ExclusionTable {
  Indices indices;
  const int64_t* row_starts = nullptr;
  int64_t count = 0;  // in one frame
  Batch batch;

  ExclusionTable(const Call& call, const Batch& batch)
      : indices{nullptr, batch.frame_atoms, "exclusions"}, batch(batch) {
    const int64_t atoms = batch.frame_atoms;
    if (call.has("exclusions")) {
      indices.values = checked<int64_t>(call, "exclusions", {kAny, 2});
    } else if (call.has("excl_row_ptr") || call.has("excl_col_indices")) {
      row_starts = checked<int64_t>(call, "excl_row_ptr", {atoms + 1});
      indices = {checked<int64_t>(call, "excl_col_indices", {kAny}), atoms, "excl_col_indices"};
    }
    if (call.has(indices.name)) count = length_of(call, indices.name);
    if (total() >= 1 << 30) refuse(indices.name, " must hold fewer than 2^30 pairs, got ", total());
  }

  TORCHFF_INLINE int64_t total() const { return batch.frames * count; }

  TORCHFF_DEVICE void check(const Status& status) const {
    const int width = row_starts ? 1 : 2;
    TORCHFF_EACH_ITEM(i, width * count) status.in_range(indices, indices.values[i], i / width);
    TORCHFF_EACH_ITEM(row, batch.offsets && batch.systems ? count : 0) {
      const int64_t first = indices.values[2 * row], other = indices.values[2 * row + 1];
      if (uint64_t(first) >= uint64_t(batch.atoms) || uint64_t(other) >= uint64_t(batch.atoms))
        continue;
      if (!batch.holds(batch.system_of(first), other))
        status.fail(Problem::kMixedRow, indices.name, first, other, row);
    }
    TORCHFF_EACH_ITEM(atom, row_starts ? indices.limit + 1 : 0) {
      const int64_t first = row_starts[0], last = row_starts[indices.limit];
      const bool falls = atom > 0 && row_starts[atom] < row_starts[atom - 1];
      if (falls || (atom == 0 && (first != 0 || last != count)))
        status.fail(Problem::kRowStarts, nullptr, count, first, last, falls);
    }
  }

  // End 2n and end 2n + 1 are the atoms of pair n.
  TORCHFF_DEVICE int64_t atom(int64_t end) const {
    if (batch.frames > 1) {
      const uint32_t frame = uint32_t(end) / uint32_t(2 * count);
      return indices.values[end - frame * 2 * count] + frame * batch.frame_atoms;
    }
    if (!row_starts) return indices.values[end];
    if (end % 2) return indices.values[end / 2];
    return last_at_most(end / 2, indices.limit, [&](int64_t row) { return row_starts[row]; });
  }
};

template <class T>
struct SearchRequest {
  System<T> system;
  ExclusionTable exclusions;
  double cutoff, skin = 0;
  PeriodicAxes axes;
  bool nearest_only = false;  // images that cannot be a pair's nearest may be left out
  ListBytes previous{};

  explicit SearchRequest(const Call& call)
      : system(checked_system<T>(call)),
        exclusions(call, system),
        cutoff(positive_number(call, "cutoff")) {}
};

// Later kernels are always launched, and return at once unless their flag here is set.
struct Plan {
  int stale, sorts, copies, finds_tiles;
};

struct SystemPlan {
  Mat3<double> box;
  Leeway leeway;
};

template <class T>
__global__ void compare_boxes(SearchRequest<T> request, Plan* plan, SystemPlan* systems,
                              Status status) {
  const System<T>& batch = request.system;
  const TileHeader* previous = request.previous.header;
  const bool is_list = previous && request.previous.agrees_with(*previous);
  const bool alike = is_list && !previous->failed && previous->shape.atoms == batch.atoms &&
                     previous->shape.systems == batch.systems &&
                     previous->shape.exclusions == request.exclusions.total();
  status.begin(batch, [&](int64_t system) {
    const Mat3<double> box = systems[system].box =
        status.checked_box(batch.box_of(system), request.axes.of(system));
    if (!alike) return;
    const ListScope& scope = request.previous.view().systems[system].scope;
    systems[system].leeway = scope.leeway(batch.size(system), batch.box, box, request.cutoff);
  });
  if (thread_index() != 0) return;
  plan->stale = !alike;
  if (previous && !is_list) status.fail(Problem::kNotAList, request.previous.name);
}

template <class T>
__global__ void compare_atoms(SearchRequest<T> request, Plan* plan, const SystemPlan* systems,
                              Status status) {
  const System<T>& batch = request.system;
  request.exclusions.check(status);
  TORCHFF_EACH_ITEM(atom, batch.atoms) status.is_finite(batch, atom);
  if (plan->stale) return;
  const TileList previous = request.previous.view();
  TORCHFF_EACH_ITEM(system, batch.systems) {
    if (!(systems[system].leeway.distance >= 0)) plan->stale = true;
  }
  TORCHFF_EACH_ITEM(atom, batch.atoms) {
    if (!stays_within(systems[batch.system_of(atom)].leeway, previous.origins[atom],
                      Vec3<double>::load(batch.coords + 3 * atom)))
      plan->stale = true;
  }
  TORCHFF_EACH_ITEM(end, 2 * request.exclusions.total()) {
    if (previous.links[end ^ 1].partner != request.exclusions.atom(end)) plan->stale = true;
  }
}

template <class T>
TORCHFF_DEVICE void describe_search(const SearchRequest<T>& request, int64_t system,
                                    const Mat3<double>& box, TileSystem& own,
                                    const Status& status) {
  const System<T>& batch = request.system;
  const Cell<double> cell = reduce_cell(box, batch.box ? request.axes.of(system) : 0);
  const Excluded excluded = exclusion_rule(request.exclusions.count > 0, cell, request.cutoff);
  const double radius = list_radius(
      excluded, PairRule::of(cell, request.cutoff, request.nearest_only).radius, request.skin);
  // An entry counts its steps in 16 bits.
  constexpr double kMostCellsInReach = 1e4;
  if (!request.nearest_only && (!is_searchable(cell, batch.size(system), radius) ||
                                radius > kMostCellsInReach * cell.shortest)) {
    return status.fail(Problem::kSearch, nullptr, radius, cell.shortest);
  }

  own.scope = {batch.size(system), excluded, batch.box != nullptr, radius, box};
  own.first_block = TileShape::first_block(batch, system);
  own.brick = BrickFrame::of(cell);
  // A radius that is tiny beside the cell is widened, to keep the brick within float32's range.
  const double extent = norm(cell.basis[0]) + norm(cell.basis[1]) + norm(cell.basis[2]);
  own.scale = 1 / fmax(radius, fmax(1e-12 * extent, 1e-300));
  own.lattice = own.brick.lattice * own.scale;
}

// The next kernel marks the list if a fault has been found.
template <class T>
__global__ void decide(SearchRequest<T> request, TileList list, Plan* plan,
                       const SystemPlan* systems, Status status) {
  TORCHFF_EACH_ITEM(system, plan->stale ? list.shape.systems : 0) {
    describe_search(request, system, systems[system].box, list.systems[system], status);
  }
  if (thread_index() != 0) return;
  TileHeader& header = *list.header;
  plan->sorts = plan->finds_tiles = !*status.failed && plan->stale;
  plan->copies = !*status.failed && !plan->stale;
  if (plan->copies) {
    header = *request.previous.header;
    plan->finds_tiles =
        header.tiles > uint64_t(std::min(header.shape.capacity, list.shape.capacity));
  }
  header.tag = TileHeader::kTag;
  header.shape = list.shape;
  header.most_steps = request.nearest_only ? kMostStepsToNearest : TileHeader::kMostSteps;
  header.failed = *status.failed;
  if (plan->finds_tiles || header.failed) header.tiles = 0;
}

}  // namespace torchff::TORCHFF_ISA
