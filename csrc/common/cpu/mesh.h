// The mesh driver on the CPU: the long-range energy of point sources, by B-splines and FFTs.
//
// A lattice sum supplies its kernel in reciprocal space, and the coefficients of Σq² and of
// (Σq)²/V.
#pragma once

#include "common/cpu/convolution.h"
#include "common/cpu/grid.h"
#include "common/cpu/stencils.h"
#include "common/mesh_inputs.h"

namespace torchff::TORCHFF_ISA {

template <class Wide>
struct SourceSums {
  Wide total = 0, squares = 0;
};

template <class S, class Wide = Like<S, double>>
SourceSums<Wide> sum_sources(const Reals<S>& sources, int64_t atoms) {
  const auto parts = map_ranges(atoms, kAtomsPerTask, [&](Range own) {
    SourceSums<Wide> sums;
    for (int64_t i = own.begin; i < own.end; ++i)
      sums.total += Wide(sources[i]), sums.squares += square(Wide(sources[i]));
    return sums;
  });
  SourceSums<Wide> sums;
  for (const auto& part : parts) sums.total += part.total, sums.squares += part.squares;
  return sums;
}

// Writes the gradients, and returns the energy.
template <class S, int kOrder, class LatticeSum>
double mesh_of_system(const MeshInputs<S>& inputs, const LatticeSum& lattice_sum) {
  using T = Real<S>;
  using Wide = Like<S, double>;
  const int64_t count = inputs.system.atoms;
  const Mat3<Wide> box = inputs.box.box_with(checked_box(inputs.system.box)),
                   inverse_box = inverse(box);

  for (int axis = 0; axis < 3; ++axis) {
    const double needed = points_needed(value_of(box), axis, inputs.max_spacing, kOrder);
    if (needed > inputs.mesh[axis]) refuse_coarse_mesh(axis, inputs.mesh[axis], needed);
  }

  const auto atoms = sort_onto_mesh(inputs.coords, inputs.sources, count, inverse_box, inputs.mesh);
  Stencils<S, kOrder> stencils(atoms.data(), count, inputs.mesh);
  Grid<S> grid(inputs.mesh);
  stencils.spread(grid.values());
  grid.to_spectrum();
  const WaveSums<Wide> waves =
      Convolution<S, LatticeSum>(lattice_sum, box, inputs.mesh, kOrder, inputs.d_box)
          .apply(grid.spectrum());

  const SourceSums<Wide> sums = sum_sources(inputs.sources, count);
  const Wide background = lattice_sum.background * sums.total / abs(determinant(box));
  const Wide per_volume = waves.energy + background * sums.total;
  const double energy = result_of(per_volume + lattice_sum.self * sums.squares);
  if (!inputs.wants_gradients()) return energy;

  grid.from_spectrum();
  const Mat3<S> to_cartesian = mesh_to_cartesian(inverse_box, inputs.mesh).template as<S>();
  struct alignas(64) Moment {
    Mat3<Wide> value{};
  };
  std::vector<Moment> moments(stencils.tasks());
  stencils.gather(grid.values(), inputs.d_coords,
                  [&, to_cartesian](int task, const MeshAtom<S>& atom, const S& potential,
                                    const Vec3<S>& slope) {
                    const Vec3<S> gradient = slope * to_cartesian * atom.source;
                    const int64_t index = atom.atom;
                    if (inputs.d_coords)
                      result_of(gradient).store_or_add(inputs.d_coords + 3 * index, inputs.adds);
                    if (inputs.d_sources) {
                      inputs.d_sources[index] =
                          T(result_of(potential) + 2 * (result_of(background) +
                                                        lattice_sum.self * result_of(atom.source)));
                    }
                    if (inputs.d_box) {
                      moments[task].value += outer(inputs.coords.template row<double>(index),
                                                   gradient.template as<Wide>());
                    }
                  });
  if (!inputs.d_box) return energy;
  Mat3<Wide> strain = waves.strain;
  for (const Moment& moment : moments) strain = strain - moment.value;
  mesh_box_gradient(inverse_box, strain, per_volume).store(inputs.d_box);
  return energy;
}

template <class S, int kOrder, class LatticeSum>
void mesh_of_order(const Call& call, Results& results, const LatticeSum& lattice_sum,
                   const char* sources_name) {
  const MeshInputs<S> inputs(call, results, sources_name);
  check_atoms(inputs.system);
  double* energies = results.energy();
  for_systems(inputs.system, 1, [&](int64_t s) {
    energies[s] = mesh_of_system<S, kOrder>(inputs.part(s), lattice_sum);
  });
}

}  // namespace torchff::TORCHFF_ISA
