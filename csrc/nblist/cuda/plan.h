// The device decides whether an earlier list still serves, and describes the new one.
#pragma once

#include "common/cuda/tile_list.h"
#include "nblist/pair_rule.h"

namespace torchff::TORCHFF_ISA {

// From `exclusions`, (X, 2), or from the compressed rows `excl_row_ptr` and `excl_col_indices`.
struct ExclusionTable {
  Indices indices;
  const int64_t* row_starts = nullptr;
  int64_t count = 0;

  ExclusionTable(const Call& call, int64_t atoms) : indices{nullptr, atoms, "exclusions"} {
    if (call.has("exclusions")) {
      indices.values = checked<int64_t>(call, "exclusions", {kAny, 2});
    } else if (call.has("excl_row_ptr") || call.has("excl_col_indices")) {
      row_starts = checked<int64_t>(call, "excl_row_ptr", {atoms + 1});
      indices = {checked<int64_t>(call, "excl_col_indices", {kAny}), atoms, "excl_col_indices"};
    }
    if (call.has(indices.name)) count = length_of(call, indices.name);
    if (count >= 1 << 30) refuse(indices.name, " must hold fewer than 2^30 pairs, got ", count);
  }

  TORCHFF_DEVICE void check(const Status& status) const {
    const int width = row_starts ? 1 : 2;
    TORCHFF_EACH_ITEM(i, width * count) status.in_range(indices, indices.values[i], i / width);
    TORCHFF_EACH_ITEM(atom, row_starts ? indices.limit + 1 : 0) {
      const int64_t first = row_starts[0], last = row_starts[indices.limit];
      const bool falls = atom > 0 && row_starts[atom] < row_starts[atom - 1];
      if (falls || (atom == 0 && (first != 0 || last != count)))
        status.fail(Problem::kRowStarts, nullptr, count, first, last, falls);
    }
  }

  // End 2n and end 2n + 1 are the atoms of pair n.
  TORCHFF_DEVICE int64_t atom(int64_t end) const {
    if (!row_starts) return indices.values[end];
    if (end % 2) return indices.values[end / 2];
    int64_t low = 0, high = indices.limit;
    while (high - low > 1)
      (row_starts[(low + high) / 2] <= end / 2 ? low : high) = (low + high) / 2;
    return low;
  }
};

template <class T>
struct SearchRequest {
  System<T> system;
  ExclusionTable exclusions;
  double cutoff, skin = 0;
  int axes = kAllAxes;
  bool nearest_only = false;  // images that cannot be a pair's nearest may be left out
  ListBytes previous{};

  explicit SearchRequest(const Call& call)
      : system(checked_system<T>(call)),
        exclusions(call, system.atoms),
        cutoff(positive_number(call, "cutoff")) {}
};

// Later kernels are always launched, and return at once unless their flag here is set.
struct Plan {
  int stale, sorts, copies, finds_tiles;
  Mat3<double> box;
  Leeway leeway;
};

template <class T>
__global__ void compare_boxes(SearchRequest<T> request, Plan* plan, Status status) {
  *status.failed = 0;
  plan->stale = true;
  const System<T>& system = request.system;
  plan->box = status.checked_box(system.box, request.axes);
  const TileHeader* previous = request.previous.header;
  if (!previous) return;
  if (!request.previous.agrees_with(*previous))
    return status.fail(Problem::kNotAList, request.previous.name);
  if (previous->failed || previous->shape.atoms != system.atoms ||
      previous->shape.exclusions != request.exclusions.count)
    return;
  plan->leeway = previous->scope.leeway(system.atoms, system.box, plan->box, request.cutoff);
  plan->stale = !(plan->leeway.distance >= 0);
}

template <class T>
__global__ void compare_atoms(SearchRequest<T> request, Plan* plan, Status status) {
  const System<T>& system = request.system;
  request.exclusions.check(status);
  TORCHFF_EACH_ITEM(atom, system.atoms) status.is_finite(system.coords, atom);
  if (plan->stale) return;
  const TileList previous = request.previous.view();
  TORCHFF_EACH_ITEM(atom, system.atoms) {
    if (!stays_within(plan->leeway, previous.origins[atom],
                      Vec3<double>::load(system.coords + 3 * atom)))
      plan->stale = true;
  }
  TORCHFF_EACH_ITEM(end, 2 * request.exclusions.count) {
    if (previous.links[end ^ 1].partner != request.exclusions.atom(end)) plan->stale = true;
  }
}

// False if the search would be too large.
template <class T>
TORCHFF_DEVICE bool describe_search(const SearchRequest<T>& request, const Mat3<double>& box,
                                    TileHeader& header, const Status& status) {
  const System<T>& system = request.system;
  const Cell<double> cell = reduce_cell(box, system.box ? request.axes : 0);
  const Excluded excluded = exclusion_rule(request.exclusions.count > 0, cell, request.cutoff);
  const double radius = list_radius(
      excluded, PairRule::of(cell, request.cutoff, request.nearest_only).radius, request.skin);
  // An entry counts its steps in 16 bits.
  constexpr double kMostCellsInReach = 1e4;
  if (!request.nearest_only &&
      (!is_searchable(cell, system.atoms, radius) || radius > kMostCellsInReach * cell.shortest)) {
    status.fail(Problem::kSearch, nullptr, radius, cell.shortest);
    return false;
  }

  header.scope = {system.atoms, excluded, system.box != nullptr, radius, box};
  header.brick = BrickFrame::of(cell);
  // A radius that is tiny beside the cell is widened, to keep the brick within float32's range.
  const double extent = norm(cell.basis[0]) + norm(cell.basis[1]) + norm(cell.basis[2]);
  header.scale = 1 / fmax(radius, fmax(1e-12 * extent, 1e-300));
  header.lattice = header.brick.lattice * header.scale;
  return true;
}

template <class T>
__global__ void decide(SearchRequest<T> request, TileList list, Plan* plan, Status status) {
  TileHeader& header = *list.header;
  plan->sorts =
      !*status.failed && plan->stale && describe_search(request, plan->box, header, status);
  plan->copies = !*status.failed && !plan->stale;
  plan->finds_tiles = plan->sorts;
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
