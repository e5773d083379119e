// Spreads point sources on a mesh, and gathers a potential back at them, on a GPU.
//
// Atoms are sorted by their part of the mesh, so that a block's stencils overlap in the cache. A
// few lanes share an atom, one for each point along z, so that they touch consecutive addresses.
#pragma once

#include "common/cuda/scan.h"
#include "common/cuda/sums.h"
#include "common/mesh_geometry.h"
#include "common/spline.h"

namespace torchff::TORCHFF_ISA {

// The scalars of a mesh call, after the energy of the waves and the strain.
inline constexpr int kSourceTotal = kBoxSums + 9, kSourceSquares = kSourceTotal + 1;

struct MeshFrame {
  Mat3<double> inverse_box;
  double volume;
};

// Boxes of mesh cells, to sort by.
struct MeshBins {
  Vec3<int32_t> counts;
  int shift = 2;

  explicit MeshBins(const Vec3<int64_t>& mesh) {
    constexpr int64_t kMostBins = 8192;
    for (;; ++shift) {
      for (int axis = 0; axis < 3; ++axis)
        counts[axis] = int32_t(divide_up(mesh[axis], 1 << shift));
      if (size() <= kMostBins) break;
    }
  }

  TORCHFF_INLINE int64_t size() const { return int64_t(counts.x) * counts.y * counts.z; }
  TORCHFF_INLINE int of(const Vec3<int32_t>& cell) const {
    return ((cell.x >> shift) * counts.y + (cell.y >> shift)) * counts.z + (cell.z >> shift);
  }
};

template <class T>
struct MeshSort {
  System<T> system;
  const T* sources;
  Vec3<int64_t> mesh;
  MeshBins bins;
  const MeshFrame* frame;
  int *bin_starts, *ranks;
  MeshAtom<T>*unsorted, *sorted;
};

// The order within a bin varies from run to run. No sum depends on it in the reproducible mode.
template <class T>
__global__ void locate_atoms(MeshSort<T> sort, Status status) {
  TORCHFF_EACH_ITEM(index, sort.system.atoms) {
    Vec3<double> turns =
        Vec3<double>::load(sort.system.coords + 3 * index) * sort.frame->inverse_box;
    if (!is_near_enough(turns)) {
      if (status.is_finite(sort.system.coords, index))
        status.fail(Problem::kFarAtom, nullptr, index, norm(turns));
      turns = {};
    }
    const auto atom = MeshAtom<T>::at(turns, sort.mesh, sort.sources[index], index);
    sort.unsorted[index] = atom;
    sort.ranks[index] = atomicAdd(sort.bin_starts + sort.bins.of(atom.cell), 1);
  }
}

template <class T>
__global__ void place_atoms(MeshSort<T> sort) {
  TORCHFF_EACH_ITEM(index, sort.system.atoms) {
    const MeshAtom<T> atom = sort.unsorted[index];
    sort.sorted[sort.bin_starts[sort.bins.of(atom.cell)] + sort.ranks[index]] = atom;
  }
}

// One lane's part of an atom's stencil: one point along each axis.
template <class T, int kOrder>
struct StencilLane {
  static constexpr int kLanes = kOrder <= 4 ? 4 : 8;

  MeshAtom<T> atom;
  bool active;
  Vec3<T> weight, slope;
  Vec3<int32_t> offset;

  // Spare lanes repeat another's work, since all must take part in the exchanges.
  TORCHFF_DEVICE StencilLane(const MeshSort<T>& sort, const Spline<T>& spline) {
    const int64_t index = thread_index() / kLanes;
    const int point = lane_index() % kLanes;
    atom = sort.sorted[std::min(index, sort.system.atoms - 1)];
    active = index < sort.system.atoms && point < kOrder;
    const Vec3<int32_t> mesh = sort.mesh.template as<int32_t>(),
                        strides{mesh.y * mesh.z, mesh.z, 1};
    TORCHFF_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      weight[axis] = spline_weight<kOrder>(
          atom.fraction[axis], [&](int n) { return spline.coefficients[n][point]; }, slope[axis]);
      offset[axis] = (atom.cell[axis] + point) % mesh[axis] * strides[axis];
    }
  }

  static TORCHFF_DEVICE bool warp_is_idle(const MeshSort<T>& sort) {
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

template <class T, int kOrder>
__global__ void __launch_bounds__(kBlockSize)
    spread_sources(MeshSort<T> sort, const __grid_constant__ Spline<T> spline, Adder<T> grid) {
  using Lane = StencilLane<T, kOrder>;
  if (Lane::warp_is_idle(sort)) return;
  const Lane lane(sort, spline);
  T y[kOrder];
  int32_t rows[kOrder];
  Lane::collect(lane.weight.y, y), Lane::collect(lane.offset.y, rows);
  const T z = lane.active ? lane.weight.z * lane.atom.source : 0;
  for (int i = 0; i < kOrder; ++i) {
    const T xz = z * from_lane<Lane::kLanes>(lane.weight.x, i);
    const int32_t plane = lane.offset.z + from_lane<Lane::kLanes>(lane.offset.x, i);
    TORCHFF_UNROLL
    for (int j = 0; j < kOrder; ++j) grid.add(plane + rows[j], xz * y[j]);
  }
}

template <class T>
struct Gathered {
  T *d_coords, *potentials;
  bool wants_box;
};

template <class T, int kOrder>
__global__ void __launch_bounds__(kBlockSize)
    gather_potential(MeshSort<T> sort, const __grid_constant__ Spline<T> spline,
                     const T* __restrict__ grid, Gathered<T> gathered, Adder<double> adder) {
  using Lane = StencilLane<T, kOrder>;
  constexpr int kLanes = Lane::kLanes;
  if (Lane::warp_is_idle(sort)) return;
  const Lane lane(sort, spline);
  T y[kOrder], dy[kOrder];
  int32_t rows[kOrder];
  Lane::collect(lane.weight.y, y), Lane::collect(lane.slope.y, dy),
      Lane::collect(lane.offset.y, rows);
  T value = 0, along_x = 0, along_y = 0;
  TORCHFF_UNROLL
  for (int i = 0; i < kOrder; ++i) {
    const T* plane = grid + lane.offset.z + from_lane<kLanes>(lane.offset.x, i);
    T level = 0, slope = 0;
    TORCHFF_UNROLL
    for (int j = 0; j < kOrder; ++j)
      level += plane[rows[j]] * y[j], slope += plane[rows[j]] * dy[j];
    const T x = from_lane<kLanes>(lane.weight.x, i);
    value += level * x, along_y += slope * x;
    along_x += level * from_lane<kLanes>(lane.slope.x, i);
  }
  // Lanes past the order have no weight.
  const T z = lane.weight.z, potential = warp_sum<kLanes>(value * z);
  const Vec3<T> slope{warp_sum<kLanes>(along_x * z), warp_sum<kLanes>(along_y * z),
                      warp_sum<kLanes>(value * lane.slope.z)};
  if (!lane.active || lane_index() % kLanes) return;

  const int64_t index = lane.atom.atom;
  const Mat3<T> to_cartesian =
      mesh_to_cartesian(sort.frame->inverse_box, sort.mesh).template as<T>();
  const Vec3<T> gradient = slope * to_cartesian * lane.atom.source;
  if (gathered.d_coords) gradient.store(gathered.d_coords + 3 * index);
  if (gathered.potentials) gathered.potentials[index] = potential;
  if (!gathered.wants_box) return;
  const Mat3<double> moment =
      outer(Vec3<double>::load(sort.system.coords + 3 * index), gradient.template as<double>());
  TORCHFF_UNROLL
  for (int i = 0; i < 9; ++i) adder.add_scalar(kBoxSums + i, index, -moment[i / 3][i % 3]);
}

}  // namespace torchff::TORCHFF_ISA
