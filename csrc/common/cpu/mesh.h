// The mesh driver on the CPU: the long-range energy of point sources, by B-splines and FFTs.
//
// A lattice sum supplies its kernel in reciprocal space, and the coefficients of Σq² and of
// (Σq)²/V.
#pragma once

#include "common/cpu/convolution.h"
#include "common/cpu/stencils.h"
#include "common/fft.h"
#include "common/mesh_inputs.h"

namespace torchff::TORCHFF_ISA {

struct SourceSums {
  double total = 0, squares = 0;
};

template <class T>
SourceSums sum_sources(const T* sources, int64_t atoms) {
  const auto parts = map_ranges(atoms, kAtomsPerTask, [&](Range own) {
    SourceSums sums;
    for (int64_t i = own.begin; i < own.end; ++i)
      sums.total += sources[i], sums.squares += square(double(sources[i]));
    return sums;
  });
  SourceSums sums;
  for (const SourceSums& part : parts) sums.total += part.total, sums.squares += part.squares;
  return sums;
}

template <class T, int kOrder, class LatticeSum>
void mesh_of_order(const Call& call, Results& results, const LatticeSum& lattice_sum,
                   const char* sources_name) {
  const System<T> system = checked_system<T>(call);
  const T* sources = checked<T>(call, sources_name, {system.atoms});
  const Vec3<int64_t> mesh = checked_mesh(call);
  check_finite_coords(system);
  const Mat3<double> box = checked_box(checked<T>(call, "box", {3, 3})), inverse_box = inverse(box);
  T *d_coords = results.gradient<T>("coords"), *d_box = results.gradient<T>("box");
  T* d_sources = results.gradient<T>(sources_name);

  const Buffer<MeshAtom<T>> atoms = sort_onto_mesh(system, sources, inverse_box, mesh);
  Stencils<T, kOrder> stencils(atoms.data(), system.atoms, mesh);
  Tensor grid = empty_beside<T>(call.first(), {mesh.x, mesh.y, mesh.z});
  stencils.spread(data_of<T>(grid));
  grid = forward_fft(grid);
  const WaveSums waves =
      Convolution<T, LatticeSum>(lattice_sum, box, mesh, kOrder, d_box).apply(data_of<T>(grid));

  const SourceSums sums = sum_sources(sources, system.atoms);
  const double background = lattice_sum.background * sums.total / abs(determinant(box));
  const double per_volume = waves.energy + background * sums.total;
  *results.energy() = per_volume + lattice_sum.self * sums.squares;
  if (!d_coords && !d_box && !d_sources) return;

  grid = inverse_fft(grid, mesh.z);
  const Mat3<double> to_cartesian = mesh_to_cartesian(inverse_box, mesh);
  struct alignas(64) Moment {
    Mat3<double> value{};
  };
  std::vector<Moment> moments(stencils.tasks());
  stencils.gather(
      data_of<T>(grid), [&, matrix = to_cartesian.as<T>()](int task, const MeshAtom<T>& atom,
                                                           T potential, const Vec3<T>& slope) {
        const Vec3<T> gradient = slope * matrix * atom.source;
        const int64_t index = atom.atom;
        if (d_coords) gradient.store(d_coords + 3 * index);
        if (d_sources)
          d_sources[index] = T(potential + 2 * (background + lattice_sum.self * atom.source));
        if (d_box)
          moments[task].value +=
              outer(Vec3<double>::load(system.coords + 3 * index), gradient.template as<double>());
      });
  if (!d_box) return;
  Mat3<double> strain = waves.strain;
  for (const Moment& moment : moments) strain = strain - moment.value;
  mesh_box_gradient(inverse_box, strain, per_volume).store(d_box);
}

}  // namespace torchff::TORCHFF_ISA
