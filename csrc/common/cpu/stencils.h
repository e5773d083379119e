// Spreads point sources on a mesh, and gathers a potential back at them.
//
// Atoms are sorted by mesh plane and split evenly among the tasks. Each task has a private slab of
// the mesh, padded so that no stencil wraps.
#pragma once

#include <utility>

#include "common/cpu/scratch.h"
#include "common/cpu/value_checks.h"
#include "common/mesh_inputs.h"
#include "common/stencil.h"

namespace torchff::TORCHFF_ISA {

// Sorted by plane and by block of rows within it, whatever order the atoms came in.
template <class S>
const MeshAtom<S>* sort_onto_mesh(const SourceInputs<S>& inputs, const MeshShape& shape,
                                  const Mat3<Like<S, double>>& inverse_box, Scratch& scratch) {
  const Vec3<int64_t> mesh = shape.mesh;
  const int64_t count = inputs.system.atoms;
  constexpr int kRowsPerBlock = 8;
  const int64_t blocks = (mesh.y + kRowsPerBlock - 1) / kRowsPerBlock;
  const auto key = [&](const MeshAtom<S>& atom) {
    return atom.cell.x * blocks + uint32_t(atom.cell.y) / kRowsPerBlock;
  };
  MeshAtom<S>*unsorted = scratch.take<MeshAtom<S>>(count),
  *sorted = scratch.take<MeshAtom<S>>(count);
  auto places = map_ranges(count, kAtomsPerTask, [&](Range atoms) {
    // Copies, which the stores below cannot be taken to change.
    const auto to_turns = inverse_box;
    const MeshShape own_shape = shape;
    const SourceInputs<S> own = inputs;
    std::vector<int32_t> counts(mesh.x * blocks);
    for (int64_t index = atoms.begin; index < atoms.end; ++index) {
      const auto turns = own.coords.template row<double>(index) * to_turns;
      if (!is_near_enough(value_of(turns))) refuse_far_atom(index, norm(value_of(turns)));
      unsorted[index] = MeshAtom<S>::at(turns, own_shape, own.charge(index), index);
    }
    for (int64_t index = atoms.begin; index < atoms.end; ++index) ++counts[key(unsorted[index])];
    return counts;
  });
  int32_t place = 0;
  for (int64_t bin = 0; bin < mesh.x * blocks; ++bin) {
    for (auto& counts : places) place += std::exchange(counts[bin], place);
  }
  const int tasks = int(places.size());
  run_tasks(tasks, [&](int task) {
    const Range atoms = share_of(count, task, tasks);
    for (int64_t index = atoms.begin; index < atoms.end; ++index) {
      sorted[places[task][key(unsorted[index])]++] = unsorted[index];
    }
  });
  return sorted;
}

// One atom's weights. A row is one pack, whose lanes past the order have no weight.
template <class S, int kOrder, int kDepth>
class PackedStencil {
  using T = Real<S>;
  using Lanes = Pack<T, kStencilLanes<kOrder>>;

 public:
  using Row = Like<S, Lanes>;

  TORCHFF_INLINE void weigh(const MeshAtom<S>& atom, int order) {
    const Weight x = weight(atom.fraction.x, order), y = weight(atom.fraction.y, order),
                 z = weight(atom.fraction.z, order);
    TORCHFF_UNROLL
    for (int times = 0; times <= kDepth; ++times) {
      z_[times] = z.derivatives[times];
      for (int part = 0; part < kParts<S>; ++part) {
        part_of(x.derivatives[times], part).store(x_[times][part]);
        part_of(y.derivatives[times], part).store(y_[times][part]);
      }
    }
  }

  TORCHFF_INLINE Row x(int times, int i) const { return repeated(x_[times], i); }
  TORCHFF_INLINE Row y(int times, int j) const { return repeated(y_[times], j); }
  TORCHFF_INLINE Row z(int times) const { return z_[times]; }
  static TORCHFF_INLINE S total(const Row& row) { return sum(row); }

  static TORCHFF_INLINE Row load(const Reals<S, T>& points, int64_t offset) {
    return from_parts<S>([&](int part) TORCHFF_LAMBDA {
      return in_registers(Lanes::load(points.parts[part] + offset));
    });
  }

 private:
  using Weight = SplineWeight<Row, kDepth>;

  // In memory, from where a lane is the cheapest to repeat.
  using Stored = T[kParts<S>][Lanes::kLanes];

  Row z_[kDepth + 1];
  Stored x_[kDepth + 1], y_[kDepth + 1];

  static TORCHFF_INLINE Row repeated(const Stored& weights, int point) {
    return from_parts<S>([&](int part) TORCHFF_LAMBDA { return Lanes(weights[part][point]); });
  }

  static TORCHFF_INLINE Weight weight(const S& fraction, int order) {
    const Spline<T>& spline = kSplines<T>[point_count<kOrder>(order) - kLeastOrder];
    return Weight::template at<kOrder>(Row(fraction), order, [&](int n) TORCHFF_LAMBDA {
      return Row(Lanes::load(spline.coefficients[n]));
    });
  }
};

template <class S>
class Stencils {
  using T = Real<S>;

 public:
  // `axes` are the mesh's, and `atoms` are sorted.
  Stencils(const SourceInputs<S>& inputs, const MeshAtom<S>* atoms, const MeshShape& shape,
           const Mat3<S>& axes, Scratch& scratch)
      : inputs_(inputs),
        atoms_(atoms),
        axes_(axes),
        mesh_(shape.mesh),
        order_(shape.order),
        row_(mesh_.z + kMostOrder - 1),
        plane_((mesh_.y + order_ - 1) * row_),
        slabs_(task_count(inputs.system.atoms, kAtomsPerTask / 8)) {
    const int64_t count = inputs.system.atoms;
    for (size_t task = 0; task < slabs_.size(); ++task) {
      const Range own = slabs_[task].atoms = share_of(count, int(task), int(slabs_.size()));
      if (own.size())
        slabs_[task].planes = {atoms[own.begin].cell.x, atoms[own.end - 1].cell.x + order_};
      for (T*& values : slabs_[task].values)
        values = scratch.take<T>(slabs_[task].planes.size() * plane_);
    }
  }

  void spread(const Reals<S, T>& grid) const {
    run_tasks(int(slabs_.size()), [&](int task) {
      const Slab& slab = slabs_[task];
      for (T* values : slab.values) std::fill_n(values, slab.planes.size() * plane_, T(0));
      inputs_.with_rank([&](auto rank) {
        constexpr int kRank = decltype(rank)::value;
        with_order<S, kRank>(order_, [&](auto order) { spread_atoms<order, kRank>(slab); });
      });
    });
    const int64_t area = mesh_.y * mesh_.z;
    for_ranges(mesh_.x, 1 + 4 * kAtomsPerTask / area, [&](Range planes) {
      for (int64_t x = planes.begin; x < planes.end; ++x) {
        for (T* values : grid.parts) std::fill_n(values + x * area, area, T(0));
        for (const Slab& slab : slabs_) {
          for (int64_t image = x; image < slab.planes.end; image += mesh_.x) {
            if (image < slab.planes.begin) continue;
            pair_up(slab, image, grid, [](T& wrapped, T padded) { wrapped += padded; });
          }
        }
      }
    });
  }

  // After `spread`. Calls `visit(task, atom, source, potential)`, which writes its gradients.
  template <class Visit>
  void gather(const Reals<S, T>& grid, const Visit& visit) const {
    run_tasks(tasks(), [&](int task) {
      const Slab& slab = slabs_[task];
      for (int64_t x = slab.planes.begin; x < slab.planes.end; ++x) {
        pair_up(slab, x, grid, [](T wrapped, T& padded) { padded = wrapped; });
      }
      inputs_.with_depth([&](auto rank, auto depth) {
        constexpr int kRank = decltype(rank)::value, kDepth = decltype(depth)::value;
        with_order<S, kRank>(order_,
                             [&](auto order) { gather_atoms<order, kRank, kDepth>(task, visit); });
      });
    });
  }

  int tasks() const { return int(slabs_.size()); }

 private:
  // Each stage takes this many atoms before the next begins. One atom's stages would make a chain
  // too long for the processor to overlap with the next atom's.
  static constexpr int kBlock = 16;

  struct Slab {
    Range atoms, planes;
    T* values[kParts<S>];
  };

  const SourceInputs<S>& inputs_;
  const MeshAtom<S>* atoms_;
  const Mat3<S> axes_;
  const Vec3<int64_t> mesh_;
  const int order_;
  const int64_t row_, plane_;
  std::vector<Slab> slabs_;

  // The slab, from the first point of the atom's stencil on.
  Reals<S, T> corner(const Slab& slab, const MeshAtom<S>& atom) const {
    const int64_t offset =
        (atom.cell.x - slab.planes.begin) * plane_ + atom.cell.y * row_ + atom.cell.z;
    Reals<S, T> points;
    for (int part = 0; part < kParts<S>; ++part) points.parts[part] = slab.values[part] + offset;
    return points;
  }

  // Calls `apply(point of the mesh, point of the slab)` over one of the slab's planes.
  template <class Apply>
  void pair_up(const Slab& slab, int64_t x, const Reals<S, T>& grid, const Apply& apply) const {
    for (int part = 0; part < kParts<S>; ++part) {
      T* plane = grid.parts[part] + x % mesh_.x * mesh_.y * mesh_.z;
      for (int64_t y = 0, wrapped_y = 0; y < mesh_.y + order_ - 1; ++y) {
        T* __restrict padded = slab.values[part] + (x - slab.planes.begin) * plane_ + y * row_;
        T* __restrict wrapped = plane + wrapped_y * mesh_.z;
        for (int64_t left = mesh_.z + order_ - 1; left > 0; left -= mesh_.z, padded += mesh_.z) {
          const int64_t count = std::min(left, mesh_.z);
          for (int64_t z = 0; z < count; ++z) apply(wrapped[z], padded[z]);
        }
        if (++wrapped_y == mesh_.y) wrapped_y = 0;
      }
    }
  }

  template <int kOrder, int kRank>
  __attribute__((noinline)) void spread_atoms(const Slab& slab) const {
    using Stencil = PackedStencil<S, kOrder, kRank>;
    using Row = typename Stencil::Row;
    const int64_t row = row_, plane = plane_;
    const Mat3<S> axes = axes_;
    Stencil stencils[kBlock];
    for (int64_t first = slab.atoms.begin; first < slab.atoms.end; first += kBlock) {
      const MeshAtom<S>* atoms = atoms_ + first;
      const int count = int(std::min<int64_t>(kBlock, slab.atoms.end - first));
      TORCHFF_KEEP_LOOP
      for (int n = 0; n < count; ++n) {
        if (kRank > 0)
          __builtin_prefetch(inputs_.sources.parts[0] + jet_size(kRank) * int64_t(atoms[n].atom));
        stencils[n].weigh(atoms[n], order_);
      }
      TORCHFF_KEEP_LOOP
      for (int n = 0; n < count; ++n) {
        // Another core may have sorted them.
        __builtin_prefetch(atoms_ + std::min(first + n + 2 * kBlock, slab.atoms.end));
        const Reals<S, T> points = corner(slab, atoms[n]);
        spread_stencil<kOrder>(stencils[n], order_,
                               atoms[n].template source<kRank>(inputs_.sources).along(axes),
                               [&](int i, int j, const Row& added) TORCHFF_LAMBDA {
                                 const int64_t offset = i * plane + j * row;
                                 const Row total = Stencil::load(points, offset) + added;
                                 for (int part = 0; part < kParts<S>; ++part)
                                   part_of(total, part).store(points.parts[part] + offset);
                               });
      }
    }
  }

  template <int kOrder, int kRank, int kDepth, class Visit>
  __attribute__((noinline)) void gather_atoms(int task, const Visit visit) const {
    using Stencil = PackedStencil<S, kOrder, kDepth>;
    const Slab& slab = slabs_[task];
    const int64_t row = row_, plane = plane_;
    Stencil stencils[kBlock];
    Jet<S, kDepth> potentials[kBlock];
    for (int64_t first = slab.atoms.begin; first < slab.atoms.end; first += kBlock) {
      const MeshAtom<S>* atoms = atoms_ + first;
      const int count = int(std::min<int64_t>(kBlock, slab.atoms.end - first));
      TORCHFF_KEEP_LOOP
      for (int n = 0; n < count; ++n) {
        // The atoms' rows come in no order, and another core may hold them.
        const int64_t atom = atoms[n].atom, moments = jet_size(kRank) * atom;
        if (inputs_.d_coords) __builtin_prefetch(inputs_.d_coords + 3 * atom, 1);
        if (kRank > 0 && inputs_.d_sources) __builtin_prefetch(inputs_.d_sources + moments, 1);
        if (kRank > 0) __builtin_prefetch(inputs_.sources.parts[0] + moments);
        stencils[n].weigh(atoms[n], order_);
      }
      TORCHFF_KEEP_LOOP
      for (int n = 0; n < count; ++n) {
        const Reals<S, T> points = corner(slab, atoms[n]);
        potentials[n] = gather_stencil<kOrder, kDepth, S>(
            stencils[n], order_, [&](int i, int j) TORCHFF_LAMBDA {
              return Stencil::load(points, i * plane + j * row);
            });
      }
      TORCHFF_KEEP_LOOP
      for (int n = 0; n < count; ++n)
        visit(task, atoms[n].atom, atoms[n].template source<kRank>(inputs_.sources), potentials[n]);
    }
  }
};

}  // namespace torchff::TORCHFF_ISA
