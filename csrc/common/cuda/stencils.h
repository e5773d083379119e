// Spreads point sources on a mesh, and gathers a potential back at them, on a GPU.
//
// Atoms are sorted by their part of the mesh, so that a block's stencils overlap in the cache. A
// few lanes share an atom, one for each point along z, so that they touch consecutive addresses.
#pragma once

#include "common/cuda/scan.h"
#include "common/cuda/sums.h"
#include "common/mesh_geometry.h"
#include "common/mesh_inputs.h"

namespace torchff::TORCHFF_ISA {

// The scalars of a mesh call, after the energy of the waves and the strain.
inline constexpr int kSourceTotal = kBoxSums + 9, kSourceSquares = kSourceTotal + 1;

template <class Wide>
struct MeshFrame {
  Mat3<Wide> inverse_box;
  Wide volume;
};

// Boxes of one system's mesh cells, to sort by.
struct MeshBins {
  Vec3<int32_t> counts;
  int shift = 2;

  MeshBins(const Vec3<int64_t>& mesh, int64_t systems) {
    constexpr int64_t kMostBins = 8192;
    for (;; ++shift) {
      for (int axis = 0; axis < 3; ++axis)
        counts[axis] = int32_t(divide_up(mesh[axis], 1 << shift));
      if (size() == 1 || size() * systems <= kMostBins) break;
    }
  }

  TORCHFF_INLINE int64_t size() const { return int64_t(counts.x) * counts.y * counts.z; }
  TORCHFF_INLINE int of(int system, const Vec3<int32_t>& cell) const {
    return ((system * counts.x + (cell.x >> shift)) * counts.y + (cell.y >> shift)) * counts.z +
           (cell.z >> shift);
  }
};

template <class S>
struct MeshSort : MeshInputs<S> {
  MeshBins bins;
  MeshFrame<Like<S, double>>* frames;
  int *bin_starts, *ranks;
  MeshAtom<S>* unsorted;
  MeshAtom<S>* sorted;

  TORCHFF_DEVICE int system_of(int64_t atom) const { return int(this->system.system_of(atom)); }
  TORCHFF_INLINE int64_t points() const { return this->mesh.x * this->mesh.y * this->mesh.z; }
};

// The order within a bin varies from run to run. No sum depends on it in the reproducible mode.
template <class S>
__global__ void locate_atoms(MeshSort<S> sort, Status status) {
  TORCHFF_EACH_ITEM(index, sort.system.atoms) {
    const int system = sort.system_of(index);
    auto turns = sort.coords.template row<double>(index) * sort.frames[system].inverse_box;
    if (!is_near_enough(value_of(turns))) {
      if (status.is_finite(sort.system, index))
        status.fail(Problem::kFarAtom, nullptr, index, norm(value_of(turns)));
      turns = {};
    }
    const auto atom = MeshAtom<S>::at(turns, sort.mesh, sort.sources[index], index);
    sort.unsorted[index] = atom;
    sort.ranks[index] = atomicAdd(sort.bin_starts + sort.bins.of(system, atom.cell), 1);
  }
}

template <class S>
__global__ void place_atoms(MeshSort<S> sort) {
  TORCHFF_EACH_ITEM(index, sort.system.atoms) {
    const MeshAtom<S> atom = sort.unsorted[index];
    sort.sorted[sort.bin_starts[sort.bins.of(sort.system_of(index), atom.cell)] +
                sort.ranks[index]] = atom;
  }
}

// One lane's part of an atom's stencil: one point along each axis.
template <class S, int kOrder>
struct StencilLane {
  static constexpr int kLanes = kOrder <= 4 ? 4 : 8;

  MeshAtom<S> atom;
  int system;
  bool active;
  Vec3<S> weight, slope;
  Vec3<int32_t> offset;

  // Spare lanes repeat another's work, since all must take part in the exchanges.
  TORCHFF_DEVICE StencilLane(const MeshSort<S>& sort, const Spline<Real<S>>& spline) {
    const int64_t index = thread_index() / kLanes;
    const int point = lane_index() % kLanes;
    atom = sort.sorted[std::min(index, sort.system.atoms - 1)];
    system = sort.system_of(atom.atom);
    active = index < sort.system.atoms && point < kOrder;
    const Vec3<int32_t> mesh = sort.mesh.template as<int32_t>(),
                        strides{mesh.y * mesh.z, mesh.z, 1};
    TORCHFF_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      weight[axis] = spline_weight<kOrder>(
          atom.fraction[axis], [&](int n) { return S(spline.coefficients[n][point]); },
          slope[axis]);
      offset[axis] = (atom.cell[axis] + point) % mesh[axis] * strides[axis];
    }
    offset.z += system * int32_t(sort.points());
  }

  static TORCHFF_DEVICE bool warp_is_idle(const MeshSort<S>& sort) {
    return warp_index() * (kWarpSize / kLanes) >= sort.system.atoms;
  }
  static int64_t warps(int64_t atoms) { return divide_up(atoms, kWarpSize / kLanes); }

  // What each of the atom's lanes holds.
  template <class V>
  static TORCHFF_DEVICE void collect(V own, V* all) {
    TORCHFF_UNROLL
    for (int point = 0; point < kOrder; ++point) all[point] = from_lane<kLanes>(own, point);
  }
};

template <class S, int kOrder>
__global__ void __launch_bounds__(kBlockSize)
    spread_sources(MeshSort<S> sort, const __grid_constant__ Spline<Real<S>> spline, int part,
                   Adder<Real<S>> grid) {
  using Lane = StencilLane<S, kOrder>;
  if (Lane::warp_is_idle(sort)) return;
  const Lane lane(sort, spline);
  S y[kOrder];
  int32_t rows[kOrder];
  Lane::collect(lane.weight.y, y), Lane::collect(lane.offset.y, rows);
  const S z = lane.active ? lane.weight.z * lane.atom.source : S(0);
  for (int i = 0; i < kOrder; ++i) {
    const S xz = z * from_lane<Lane::kLanes>(lane.weight.x, i);
    const int32_t plane = lane.offset.z + from_lane<Lane::kLanes>(lane.offset.x, i);
    TORCHFF_UNROLL
    for (int j = 0; j < kOrder; ++j) grid.add(plane + rows[j], part_of(xz * y[j], part));
  }
}

// Leaves each atom's potential in the place of the gradient for its source.
template <class S, int kOrder>
__global__ void __launch_bounds__(kBlockSize)
    gather_potential(MeshSort<S> sort, const __grid_constant__ Spline<Real<S>> spline,
                     Reals<S, Real<S>> grid, Adder<double> adder) {
  using Lane = StencilLane<S, kOrder>;
  constexpr int kLanes = Lane::kLanes;
  if (Lane::warp_is_idle(sort)) return;
  const Lane lane(sort, spline);
  S y[kOrder], dy[kOrder];
  int32_t rows[kOrder];
  Lane::collect(lane.weight.y, y), Lane::collect(lane.slope.y, dy),
      Lane::collect(lane.offset.y, rows);
  S value = 0, along_x = 0, along_y = 0;
  TORCHFF_UNROLL
  for (int i = 0; i < kOrder; ++i) {
    const int32_t plane = lane.offset.z + from_lane<kLanes>(lane.offset.x, i);
    S level = 0, slope = 0;
    TORCHFF_UNROLL
    for (int j = 0; j < kOrder; ++j) {
      const S point = grid[plane + rows[j]];
      level += point * y[j], slope += point * dy[j];
    }
    const S x = from_lane<kLanes>(lane.weight.x, i);
    value += level * x, along_y += slope * x;
    along_x += level * from_lane<kLanes>(lane.slope.x, i);
  }
  // Lanes past the order have no weight.
  const S z = lane.weight.z, potential = warp_sum<kLanes>(value * z);
  const Vec3<S> slope{warp_sum<kLanes>(along_x * z), warp_sum<kLanes>(along_y * z),
                      warp_sum<kLanes>(value * lane.slope.z)};
  if (!lane.active || lane_index() % kLanes) return;

  const int64_t index = lane.atom.atom;
  const Mat3<S> to_cartesian =
      mesh_to_cartesian(sort.frames[lane.system].inverse_box, sort.mesh).template as<S>();
  const Vec3<S> gradient = slope * to_cartesian * lane.atom.source;
  if (sort.d_coords && !adder.measuring)
    result_of(gradient).store_or_add(sort.d_coords + 3 * index, sort.adds);
  if (sort.d_sources) sort.d_sources[index] = result_of(potential);
  if (!sort.d_box) return;
  const auto moment =
      outer(sort.coords.template row<double>(index), gradient.template as<Like<S, double>>());
  TORCHFF_UNROLL
  for (int i = 0; i < 9; ++i)
    adder.add_scalar(lane.system, kBoxSums + i, index, -moment[i / 3][i % 3]);
}

}  // namespace torchff::TORCHFF_ISA
