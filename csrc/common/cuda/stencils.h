// Spreads point sources on a mesh, and gathers a potential back at them, on a GPU.
//
// Atoms are sorted by their part of the mesh, so that a block's stencils overlap in the cache. A
// few lanes share an atom, one for each point along z, so that they touch consecutive addresses.
#pragma once

#include "common/cuda/scan.h"
#include "common/cuda/source_sums.h"
#include "common/mesh_inputs.h"
#include "common/stencil.h"

namespace torchff::TORCHFF_ISA {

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
    const auto turns = checked_turns(sort, index, sort.frames[system], status);
    const auto atom = MeshAtom<S>::at(turns, sort, sort.charge(index), index);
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

template <int kOrder>
int64_t stencil_warps(int64_t atoms) {
  return divide_up(atoms, kWarpSize / kStencilLanes<kOrder>);
}

// One lane's part of an atom's stencil: one point along each axis.
template <class S, int kOrder, int kDepth>
struct StencilLane {
  static constexpr int kLanes = kStencilLanes<kOrder>, kPoints = kMostPoints<kOrder>;
  using Row = S;

  MeshAtom<S> atom;
  int system;
  bool active;
  SplineWeight<S, kDepth> weights[3], all_y[kPoints];
  Vec3<int32_t> offset;
  int32_t rows[kPoints];

  // Spare lanes repeat another's work, since all must take part in the exchanges.
  TORCHFF_DEVICE StencilLane(const MeshSort<S>& sort, const Spline<Real<S>>& spline) {
    const int64_t index = thread_index() / kLanes;
    const int point = lane_index() % kLanes;
    atom = sort.sorted[std::min(index, sort.system.atoms - 1)];
    system = sort.system_of(atom.atom);
    active = index < sort.system.atoms && point < point_count<kOrder>(sort.order);
    const Vec3<int32_t> mesh = sort.mesh.template as<int32_t>(),
                        strides{mesh.y * mesh.z, mesh.z, 1};
    TORCHFF_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      weights[axis] = SplineWeight<S, kDepth>::template at<kOrder>(
          atom.fraction[axis], sort.order, [&](int n) { return S(spline.coefficients[n][point]); });
      offset[axis] = (atom.cell[axis] + point) % mesh[axis] * strides[axis];
    }
    offset.z += system * int32_t(sort.points());
    each_point<kOrder>(sort.order, [&](int j) TORCHFF_LAMBDA {
      rows[j] = from_lane<kLanes>(offset.y, j);
      TORCHFF_UNROLL
      for (int n = 0; n <= kDepth; ++n)
        all_y[j].derivatives[n] = from_lane<kLanes>(weights[1].derivatives[n], j);
    });
  }

  static TORCHFF_DEVICE bool warp_is_idle(const MeshSort<S>& sort) {
    return warp_index() * (kWarpSize / kLanes) >= sort.system.atoms;
  }

  TORCHFF_DEVICE S x(int times, int i) const {
    return from_lane<kLanes>(weights[0].derivatives[times], i);
  }
  TORCHFF_DEVICE S y(int times, int j) const { return all_y[j].derivatives[times]; }
  // Lanes past the order have no weight.
  TORCHFF_DEVICE S z(int times) const { return weights[2].derivatives[times]; }
  static TORCHFF_DEVICE S total(const S& row) { return warp_sum<kLanes>(row); }

  // This lane's point of a row. The rows of a plane must be asked for in order.
  TORCHFF_DEVICE int32_t point(int i, int j, int32_t& plane) const {
    if (j == 0) plane = offset.z + from_lane<kLanes>(offset.x, i);
    return plane + rows[j];
  }

  TORCHFF_DEVICE Mat3<S> axes(const MeshSort<S>& sort) const {
    return mesh_to_cartesian(sort.frames[system].inverse_box, sort.mesh).template as<S>();
  }
};

// For multipoles, the second bound keeps ptxas from spilling registers to fit more blocks.
template <class S, int kOrder, int kRank>
__global__ void __launch_bounds__(kBlockSize, kRank > 0)
    spread_sources(MeshSort<S> sort, const __grid_constant__ Spline<Real<S>> spline, int part,
                   Adder<Real<S>> grid) {
  using Lane = StencilLane<S, kOrder, kRank>;
  if (Lane::warp_is_idle(sort)) return;
  const Lane lane(sort, spline);
  Jet<S, kRank> moments{};
  if (lane.active) moments = lane.atom.template source<kRank>(sort.sources).along(lane.axes(sort));
  int32_t plane = 0;
  spread_stencil<kOrder>(lane, sort.order, moments,
                         [&](int i, int j, const S& added) TORCHFF_LAMBDA {
                           grid.add(lane.point(i, j, plane), part_of(added, part));
                         });
}

template <class S, int kOrder, int kRank, int kDepth>
__global__ void __launch_bounds__(kBlockSize)
    gather_potential(MeshSort<S> sort, const __grid_constant__ Spline<Real<S>> spline,
                     SelfTerms self, Reals<S, Real<S>> grid, Adder<double> adder) {
  using Lane = StencilLane<S, kOrder, kDepth>;
  if (Lane::warp_is_idle(sort)) return;
  const Lane lane(sort, spline);
  int32_t plane = 0;
  const Jet<S, kDepth> potential = gather_stencil<kOrder, kDepth, S>(
      lane, sort.order, [&](int i, int j) TORCHFF_LAMBDA { return grid[lane.point(i, j, plane)]; });
  if (!lane.active || lane_index() % Lane::kLanes) return;
  write_gradients(sort, lane.system, lane.atom.atom, lane.atom.template source<kRank>(sort.sources),
                  potential, lane.axes(sort), self, adder);
}

}  // namespace torchff::TORCHFF_ISA
