// The mesh driver on the CPU: the long-range energy of point sources, by B-splines and FFTs.
//
// A lattice sum supplies its kernel in reciprocal space, and its self terms.
#pragma once

#include "common/cpu/convolution.h"
#include "common/cpu/grid.h"
#include "common/cpu/stencils.h"

namespace torchff::TORCHFF_ISA {

// Writes the gradients, and returns the energy.
template <class S, class LatticeSum>
double mesh_of_system(const MeshInputs<S>& all, int64_t system, const LatticeSum& lattice_sum) {
  using Wide = Like<S, double>;
  const SourceInputs<S> inputs = all.part(system);
  const MeshShape& shape = all;
  const Mat3<Wide> box = inputs.box.box_with(checked_box(inputs.system.box)),
                   inverse_box = inverse(box);

  for (int axis = 0; axis < 3; ++axis) {
    const double needed = points_needed(value_of(box), axis, all.max_spacing, shape.order);
    if (needed > shape.mesh[axis]) refuse_coarse_mesh(axis, shape.mesh[axis], needed);
  }

  const Mat3<S> axes = mesh_to_cartesian(inverse_box, shape.mesh).template as<S>();
  Scratch scratch;
  const MeshAtom<S>* atoms = sort_onto_mesh(inputs, shape, inverse_box, scratch);
  const Stencils<S> stencils(inputs, atoms, shape, axes, scratch);
  const Grid<S> grid(shape.mesh, scratch);
  stencils.spread(grid.values());
  grid.to_spectrum();
  const WaveSums<Wide> waves = convolve<S>(lattice_sum, box, shape, inputs.d_box, grid.spectrum());
  return finish_sum(inputs, lattice_sum.self, box, waves, axes, stencils.tasks(),
                    [&](const GradientWriter<S>& writer) {
                      grid.from_spectrum();
                      stencils.gather(grid.values(), writer);
                    });
}

template <class S, class LatticeSum>
void on_mesh(const Call& call, Results& results, const LatticeSum& lattice_sum) {
  const MeshInputs<S> inputs(call, results);
  check_atoms(inputs.system);
  // A thread holds a mesh, its padded copy and its spectrum, and may have a system to itself.
  const Vec3<double> mesh = inputs.mesh.template as<double>();
  const double padded = (mesh.x + kMostOrder) * (mesh.y + kMostOrder) * (mesh.z + kMostOrder);
  check_memory("mesh", 3 * padded * sizeof(S) * task_count(inputs.system.systems, 1),
               "are box and cutoff in the same units?");
  double* energies = results.energy();
  for_systems(inputs.system, 1,
              [&](int64_t s) { energies[s] = mesh_of_system(inputs, s, lattice_sum); });
}

}  // namespace torchff::TORCHFF_ISA
