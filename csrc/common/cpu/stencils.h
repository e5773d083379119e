// Spreads point sources on a mesh, and gathers a potential back at them.
//
// Atoms are sorted by mesh plane and split evenly among the tasks. Each task has a private slab of
// the mesh, padded so that no stencil wraps.
#pragma once

#include <utility>

#include "common/cpu/value_checks.h"
#include "common/mesh_geometry.h"
#include "common/spline.h"

namespace torchff::TORCHFF_ISA {

// Sorted by plane and by block of rows within it, whatever order the atoms came in.
template <class S>
Buffer<MeshAtom<S>> sort_onto_mesh(const Reals<S>& coords, const Reals<S>& sources, int64_t count,
                                   const Mat3<Like<S, double>>& inverse_box,
                                   const Vec3<int64_t>& mesh) {
  constexpr int kRowsPerBlock = 8;
  const int64_t blocks = (mesh.y + kRowsPerBlock - 1) / kRowsPerBlock;
  const auto key = [&](const MeshAtom<S>& atom) {
    return atom.cell.x * blocks + uint32_t(atom.cell.y) / kRowsPerBlock;
  };
  Buffer<MeshAtom<S>> unsorted(count), sorted(count);
  auto places = map_ranges(count, kAtomsPerTask, [&](Range atoms) {
    std::vector<int32_t> counts(mesh.x * blocks);
    for (int64_t index = atoms.begin; index < atoms.end; ++index) {
      const auto turns = coords.template row<double>(index) * inverse_box;
      if (!is_near_enough(value_of(turns))) refuse_far_atom(index, norm(value_of(turns)));
      unsorted[index] = MeshAtom<S>::at(turns, mesh, sources[index], index);
      ++counts[key(unsorted[index])];
    }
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

template <class S, int kOrder>
class Stencils {
  using T = Real<S>;

 public:
  Stencils(const MeshAtom<S>* atoms, int64_t count, const Vec3<int64_t>& mesh)
      : atoms_(atoms),
        mesh_(mesh),
        row_(mesh.z + kLanes - 1),
        plane_((mesh.y + kOrder - 1) * row_),
        slabs_(task_count(count, kAtomsPerTask / 8)) {
    for (size_t task = 0; task < slabs_.size(); ++task) {
      const Range own = slabs_[task].atoms = share_of(count, int(task), int(slabs_.size()));
      if (own.size())
        slabs_[task].planes = {atoms[own.begin].cell.x, atoms[own.end - 1].cell.x + kOrder};
    }
  }

  void spread(const Reals<S, T>& grid) {
    run_tasks(int(slabs_.size()), [&](int task) {
      Slab& slab = slabs_[task];
      for (Buffer<T>& values : slab.values) values = Buffer<T>::zeros(slab.planes.size() * plane_);
      for (int64_t i = slab.atoms.begin; i < slab.atoms.end; ++i)
        spread_atom(atoms_[i], corner(slab, atoms_[i]));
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

  // After `spread`. Calls `visit(task, atom, potential, its gradient along the mesh axes)`,
  // which may write to the atom's row of `rows`.
  template <class Visit>
  void gather(const Reals<S, T>& grid, const T* rows, const Visit& visit) const {
    constexpr int kAhead = 8;  // the rows come in no order, and another core may hold them
    run_tasks(tasks(), [&](int task) {
      const Slab& slab = slabs_[task];
      for (int64_t x = slab.planes.begin; x < slab.planes.end; ++x) {
        pair_up(slab, x, grid, [](T wrapped, T& padded) { padded = wrapped; });
      }
      for (int64_t i = slab.atoms.begin; i < slab.atoms.end; ++i) {
        if (rows && i + kAhead < slab.atoms.end)
          __builtin_prefetch(rows + 3 * int64_t(atoms_[i + kAhead].atom), 1);
        Vec3<S> gradient;
        const S potential = gather_atom(atoms_[i], corner(slab, atoms_[i]), gradient);
        visit(task, atoms_[i], potential, gradient);
      }
    });
  }

  int tasks() const { return int(slabs_.size()); }

 private:
  // One row of a stencil is one pack. Its lanes past the order have no weight.
  static constexpr int kLanes = kOrder <= 4 ? 4 : 8;
  using Lanes = Pack<T, kLanes>;
  using Row = Like<S, Lanes>;

  struct Slab {
    Range atoms, planes;
    Buffer<T> values[kParts<S>];
  };

  const MeshAtom<S>* atoms_;
  const Vec3<int64_t> mesh_;
  const int64_t row_, plane_;
  std::vector<Slab> slabs_;

  // The slab, from the first point of the atom's stencil on.
  Reals<S, T> corner(const Slab& slab, const MeshAtom<S>& atom) const {
    const int64_t offset =
        (atom.cell.x - slab.planes.begin) * plane_ + atom.cell.y * row_ + atom.cell.z;
    Reals<S, T> points;
    for (int part = 0; part < kParts<S>; ++part)
      points.parts[part] = slab.values[part].data() + offset;
    return points;
  }

  // Calls `apply(point of the mesh, point of the slab)` over one of the slab's planes.
  template <class Apply>
  void pair_up(const Slab& slab, int64_t x, const Reals<S, T>& grid, const Apply& apply) const {
    for (int part = 0; part < kParts<S>; ++part) {
      T* plane = grid.parts[part] + x % mesh_.x * mesh_.y * mesh_.z;
      for (int64_t y = 0, wrapped_y = 0; y < mesh_.y + kOrder - 1; ++y) {
        T* __restrict padded =
            slab.values[part].data() + (x - slab.planes.begin) * plane_ + y * row_;
        T* __restrict wrapped = plane + wrapped_y * mesh_.z;
        for (int64_t left = mesh_.z + kOrder - 1; left > 0; left -= mesh_.z, padded += mesh_.z) {
          const int64_t count = std::min(left, mesh_.z);
          for (int64_t z = 0; z < count; ++z) apply(wrapped[z], padded[z]);
        }
        if (++wrapped_y == mesh_.y) wrapped_y = 0;
      }
    }
  }

  static TORCHFF_INLINE Row weights(const S& fraction, Row& slopes) {
    static constexpr Spline<T> kSpline(kOrder);
    return spline_weight<kOrder>(
        Row(fraction), [](int n) { return Row(Lanes::load(kSpline.coefficients[n])); }, slopes);
  }

  static TORCHFF_INLINE Row load(const Reals<S, T>& points, int64_t offset) {
    return from_parts<S>([&](int part)
                             TORCHFF_LAMBDA { return Lanes::load(points.parts[part] + offset); });
  }

  TORCHFF_INLINE void spread_atom(const MeshAtom<S>& atom, const Reals<S, T> corner) const {
    Row unused;
    const Row x = weights(atom.fraction.x, unused), y = weights(atom.fraction.y, unused);
    const Row z = weights(atom.fraction.z, unused) * Row(atom.source);
    const int64_t row = row_, plane = plane_;
    for (int i = 0; i < kOrder; ++i) {
      const Row xz = z * Row(x[i]);
      TORCHFF_UNROLL
      for (int j = 0; j < kOrder; ++j) {
        const int64_t offset = i * plane + j * row;
        const Row points = load(corner, offset) + xz * Row(y[j]);
        for (int part = 0; part < kParts<S>; ++part)
          part_of(points, part).store(corner.parts[part] + offset);
      }
    }
  }

  TORCHFF_INLINE S gather_atom(const MeshAtom<S>& atom, const Reals<S, T> corner,
                               Vec3<S>& gradient) const {
    Row dx, dy, dz;
    const Row x = weights(atom.fraction.x, dx), y = weights(atom.fraction.y, dy),
              z = weights(atom.fraction.z, dz);
    Row value(0), along_x(0), along_y(0);
    for (int i = 0; i < kOrder; ++i) {
      Row level(0), slope(0);
      TORCHFF_UNROLL
      for (int j = 0; j < kOrder; ++j) {
        const Row points = load(corner, i * plane_ + j * row_);
        level += points * Row(y[j]);
        slope += points * Row(dy[j]);
      }
      value += level * Row(x[i]);
      along_x += level * Row(dx[i]);
      along_y += slope * Row(x[i]);
    }
    gradient = {sum(along_x * z), sum(along_y * z), sum(value * dz)};
    return sum(value * z);
  }
};

}  // namespace torchff::TORCHFF_ISA
