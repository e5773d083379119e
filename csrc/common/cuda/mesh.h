// The mesh driver on a GPU: the long-range energy of point sources, by B-splines and FFTs.
#pragma once

#include "common/cuda/grid.h"
#include "common/cuda/stencils.h"
#include "common/mesh_inputs.h"

namespace torchff::TORCHFF_ISA {

// `moduli` holds the three axes one after another.
template <class S, class T = Real<S>>
__global__ void prepare_mesh(MeshSort<S> sort, const __grid_constant__ Spline<double> spline,
                             int order, Reals<S, T> grid, T* moduli, double* sums,
                             int64_t sum_count, Status status) {
  const Vec3<int64_t> mesh = sort.mesh;
  const int64_t systems = sort.system.systems;
  for (T* values : grid.parts) clear(values, systems * sort.points());
  clear(sums, sum_count);
  clear(sort.bin_starts, systems * sort.bins.size());
  // From the end of the grid, since the first threads have the boxes to work out.
  for (int64_t threads = int64_t(gridDim.x) * blockDim.x, i = threads - 1 - thread_index();
       i < mesh.x + mesh.y + mesh.z; i += threads) {
    int64_t wave = i, size = mesh.x;
    if (i >= mesh.x) wave -= mesh.x, size = mesh.y;
    if (i >= mesh.x + mesh.y) wave -= mesh.y, size = mesh.z;
    moduli[i] = T(inverse_squared_modulus(spline, order, wave, size));
  }
  status.begin(sort.system, [&](int64_t system) {
    const auto box =
        sort.box.from(9 * system).box_with(status.checked_box(sort.system.box_of(system)));
    sort.frames[system] = {inverse(box), abs(determinant(box))};
    for (int axis = 0; axis < 3; ++axis) {
      const double needed = points_needed(value_of(box), axis, sort.max_spacing, order);
      if (needed > mesh[axis]) status.fail(Problem::kCoarseMesh, nullptr, axis, mesh[axis], needed);
    }
  });
}

// E = ½·Σ G(m²)·|S(m)|² / V over the waves m, and the spectrum becomes that of dE/d(mesh). The sums
// over the sources ride along, to save a launch.
template <class S, class LatticeSum, class T = Real<S>>
__global__ void __launch_bounds__(kBlockSize)
    convolve(MeshSort<S> sort, LatticeSum lattice_sum, const T* moduli, Reals<S, T> spectrum,
             Adder<double> adder) {
  using Wide = Like<S, double>;
  const Vec3<int32_t> mesh = sort.mesh.template as<int32_t>();
  const int32_t waves = mesh.z / 2 + 1, own_waves = mesh.x * mesh.y * waves;
  const int64_t count = own_waves * sort.system.systems;
  TORCHFF_EACH_ITEM_IN_WARPS(index, count) {
    const int64_t item = std::min(index, count - 1);
    const int32_t system = int32_t(item) / own_waves, row = int32_t(item) % own_waves / waves;
    const int32_t x = row / mesh.y, y = row % mesh.y, z = int32_t(item) % waves;
    const Mat3<S> reciprocal = transpose(sort.frames[system].inverse_box).template as<S>();
    const S inverse_volume = 1 / S(sort.frames[system].volume);
    S real = 0, imaginary = 0;
    if (index < count) real = spectrum[2 * item], imaginary = spectrum[2 * item + 1];
    Mat3<S> strain{};
    const S power = T(wave_multiplicity(z, mesh.z)) * (square(real) + square(imaginary));
    const bool nyquist = 2 * x == mesh.x || 2 * y == mesh.y || 2 * z == mesh.z;
    const S weight = moduli[x] * moduli[mesh.x + y] * moduli[mesh.x + mesh.y + z] * inverse_volume *
                     T(nyquist ? 0.5 : 1);
    S factor = 0;
    for (int flip = 0; flip <= nyquist; ++flip) {
      const Vec3<int> wave{signed_wave(x, mesh.x, flip), signed_wave(y, mesh.y, flip),
                           signed_wave(z, mesh.z, flip)};
      const Vec3<S> m = wave.as<S>() * reciprocal;
      S slope;
      factor += weight * lattice_sum(squared_norm(m), slope);
      if (sort.d_box) strain += outer(m, m * (-weight * slope * power));
    }
    adder.add_over_warp(system, kEnergy, warp_index(), factor * power * T(0.5));
    if (sort.d_box) adder.add_box_over_warp(system, warp_index(), strain);
    if (adder.measuring || index >= count) continue;
    spectrum.set(2 * item, real * factor), spectrum.set(2 * item + 1, imaginary * factor);
  }

  const int64_t atoms = sort.system.atoms;
  TORCHFF_EACH_ITEM_IN_WARPS(atom, atoms) {
    const int system = sort.system_of(std::min(atom, atoms - 1));
    const Wide source = atom < atoms ? Wide(sort.sources[atom]) : Wide(0);
    adder.add_over_warp(system, kSourceTotal, warp_index(), source);
    adder.add_over_warp(system, kSourceSquares, warp_index(), square(source));
  }
}

// The arrays are the gradients for the coordinates, and for the sources.
template <class S, class LatticeSum>
struct MeshReader {
  using Scalar = Like<S, double>;

  LatticeSum lattice_sum;
  Batch batch;
  ScalarSums layout;
  const MeshFrame<Scalar>* frames;
  Reals<S> sources;

  TORCHFF_DEVICE Scalar background(int64_t system, const Scalar& total) const {
    return lattice_sum.background * total / frames[system].volume;
  }
  TORCHFF_DEVICE Scalar per_volume(int64_t system, const Scalar* scalars) const {
    return scalars[kEnergy] + background(system, scalars[kSourceTotal]) * scalars[kSourceTotal];
  }
  TORCHFF_DEVICE double energy(int64_t system, const Scalar* scalars) const {
    return result_of(per_volume(system, scalars) + lattice_sum.self * scalars[kSourceSquares]);
  }
  TORCHFF_DEVICE Mat3<double> d_box(int64_t system, const Scalar* scalars) const {
    return mesh_box_gradient(frames[system].inverse_box, Mat3<Scalar>::load(scalars + kBoxSums),
                             per_volume(system, scalars));
  }
  TORCHFF_DEVICE void write(const double* sums, int array, int64_t atom, Real<S>& place) const {
    if (array == 0) return;
    const int64_t system = batch.system_of(atom);
    const Scalar uniform = background(system, layout.total<Scalar>(sums, system, kSourceTotal));
    place = Real<S>(place + 2 * (result_of(uniform) + lattice_sum.self * result_of(sources[atom])));
  }
};

template <class S, int kOrder, class LatticeSum>
void mesh_of_order(const Call& call, Results& results, const LatticeSum& lattice_sum,
                   const char* sources_name) {
  using T = Real<S>;
  Work work(call);
  const MeshInputs<S> inputs(call, results, sources_name);
  const Vec3<int64_t> mesh = inputs.mesh;
  const int64_t atoms = inputs.system.atoms, systems = inputs.system.systems;
  const int64_t points = systems * mesh.x * mesh.y * mesh.z;
  if (points > kMostMeshPoints)
    refuse("the meshes of a batch must hold at most 2^30 points on a GPU, got ", points);
  if (systems == 0) return;
  const ScalarSums scalars = ScalarSums::of(inputs.system);
  const int64_t warps = StencilLane<S, kOrder>::warps(atoms),
                sum_count = kParts<S> * scalars.size();
  const MeshBins bins(mesh, systems);
  const MeshSort<S> sort{inputs,
                         bins,
                         work.allocate<MeshFrame<Like<S, double>>>(systems),
                         work.allocate<int>(systems * bins.size() + 1),
                         work.allocate<int>(atoms),
                         work.allocate<MeshAtom<S>>(atoms),
                         work.allocate<MeshAtom<S>>(atoms)};
  Grid<S> grid(call.first(), mesh, systems);
  T* moduli = work.allocate<T>(mesh.x + mesh.y + mesh.z);
  double* sums = work.allocate<double>(sum_count);
  const Status status = work.new_status(inputs.system);
  static constexpr Spline<T> kSpline(kOrder);
  static constexpr Spline<double> kExactSpline(kOrder);

  work.over_items(prepare_mesh<S>, points, sort, kExactSpline, kOrder, grid.values(), moduli, sums,
                  sum_count, status);
  work.over_items(locate_atoms<S>, atoms, sort, status);
  scan(work, sort.bin_starts, systems * bins.size());
  work.over_items(place_atoms<S>, atoms, sort);
  for (int part = 0; part < kParts<S>; ++part) {
    accumulate(work, grid.values().parts[part], points, {}, [&](const Adder<T>& adder) {
      work.over_warps(spread_sources<S, kOrder>, warps, sort, kSpline, part, adder);
    });
  }
  grid.to_spectrum();
  accumulate(work, sums, sum_count, scalars, [&](const Adder<double>& adder) {
    work.over_items(convolve<S, LatticeSum>, std::max(points / 2, atoms), sort, lattice_sum, moduli,
                    grid.values(), adder);
  });
  if (inputs.wants_gradients()) {
    grid.from_spectrum();
    accumulate(work, sums, sum_count, scalars, [&](const Adder<double>& adder) {
      work.over_warps(gather_potential<S, kOrder>, warps, sort, kSpline, grid.values(), adder);
    });
  }
  const Outputs<T, 2> outputs{scalars,
                              results.energy(),
                              inputs.d_box,
                              {inputs.d_coords, inputs.d_sources},
                              {3 * atoms, atoms}};
  finish(
      work, outputs,
      MeshReader<S, LatticeSum>{lattice_sum, inputs.system, scalars, sort.frames, inputs.sources},
      sums, status);
}

}  // namespace torchff::TORCHFF_ISA
