// The mesh driver on a GPU: the long-range energy of point sources, by B-splines and FFTs.
#pragma once

#include "common/cuda/stencils.h"
#include "common/fft.h"
#include "common/mesh_inputs.h"

namespace torchff::TORCHFF_ISA {

// `moduli` holds the three axes one after another.
template <class T>
__global__ void prepare_mesh(MeshSort<T> sort, const __grid_constant__ Spline<double> spline,
                             int order, MeshFrame* frame, T* grid, T* moduli, double* sums,
                             Status status) {
  const Vec3<int64_t> mesh = sort.mesh;
  clear(grid, mesh.x * mesh.y * mesh.z), clear(sums, kScalarSums),
      clear(sort.bin_starts, sort.bins.size());
  TORCHFF_EACH_ITEM(i, mesh.x + mesh.y + mesh.z) {
    const int64_t y = i - mesh.x, z = y - mesh.y;
    moduli[i] = T(inverse_squared_modulus(spline, order,
                                          y < 0   ? i
                                          : z < 0 ? y
                                                  : z,
                                          y < 0   ? mesh.x
                                          : z < 0 ? mesh.y
                                                  : mesh.z));
  }
  // Not the first thread, which has a modulus to work out.
  if (blockIdx.x + 1 != gridDim.x || threadIdx.x + 1 != blockDim.x) return;
  *status.failed = 0;
  const Mat3<double> box = status.checked_box(sort.system.box);
  *frame = {inverse(box), abs(determinant(box))};
}

// E = ½·Σ G(m²)·|S(m)|² / V over the waves m, and the spectrum becomes that of dE/d(mesh). The sums
// over the sources ride along, to save a launch.
template <class T, class LatticeSum>
__global__ void __launch_bounds__(kBlockSize)
    convolve(MeshSort<T> sort, LatticeSum lattice_sum, const T* moduli, T* spectrum,
             bool wants_strain, Adder<double> adder) {
  const Vec3<int32_t> mesh = sort.mesh.template as<int32_t>();
  const int32_t waves = mesh.z / 2 + 1;
  const Mat3<T> reciprocal = transpose(sort.frame->inverse_box).template as<T>();
  const T inverse_volume = T(1 / sort.frame->volume);
  double energy = 0, total = 0, squares = 0;
  Mat3<T> strain{};
  TORCHFF_EACH_ITEM(item, int64_t(mesh.x) * mesh.y * waves) {
    const int32_t row = int32_t(item) / waves, x = row / mesh.y, y = row % mesh.y,
                  z = int32_t(item) % waves;
    T* value = spectrum + 2 * item;
    const T power = wave_multiplicity(z, mesh.z) * (square(value[0]) + square(value[1]));
    const bool nyquist = 2 * x == mesh.x || 2 * y == mesh.y || 2 * z == mesh.z;
    const T weight = moduli[x] * moduli[mesh.x + y] * moduli[mesh.x + mesh.y + z] * inverse_volume *
                     T(nyquist ? 0.5 : 1);
    T factor = 0;
    for (int flip = 0; flip <= nyquist; ++flip) {
      const Vec3<T> m = Vec3<T>{T(signed_wave(x, mesh.x, flip)), T(signed_wave(y, mesh.y, flip)),
                                T(signed_wave(z, mesh.z, flip))} *
                        reciprocal;
      T slope;
      factor += weight * lattice_sum(squared_norm(m), slope);
      if (wants_strain) strain += outer(m, m * (-weight * slope * power));
    }
    energy += factor * power / 2;
    if (!adder.measuring) value[0] *= factor, value[1] *= factor;
  }
  adder.add_over_warp(kEnergy, warp_index(), energy);
  if (wants_strain) adder.add_box_over_warp(warp_index(), strain.template as<double>());

  if (warp_index() * kWarpSize >= sort.system.atoms) return;
  TORCHFF_EACH_ITEM(atom, sort.system.atoms) {
    total += sort.sources[atom], squares += square(double(sort.sources[atom]));
  }
  adder.add_over_warp(kSourceTotal, warp_index(), total);
  adder.add_over_warp(kSourceSquares, warp_index(), squares);
}

// The arrays are the gradients for the coordinates, and for the sources.
template <class T, class LatticeSum>
struct MeshReader {
  LatticeSum lattice_sum;
  const MeshFrame* frame;
  const T* sources;

  TORCHFF_DEVICE double background(double total) const {
    return lattice_sum.background * total / frame->volume;
  }
  TORCHFF_DEVICE double per_volume(const double* scalars) const {
    return scalars[kEnergy] + background(scalars[kSourceTotal]) * scalars[kSourceTotal];
  }
  TORCHFF_DEVICE double energy(const double* scalars) const {
    return per_volume(scalars) + lattice_sum.self * scalars[kSourceSquares];
  }
  TORCHFF_DEVICE Mat3<double> d_box(const double* scalars) const {
    return mesh_box_gradient(frame->inverse_box, Mat3<double>::load(scalars + kBoxSums),
                             per_volume(scalars));
  }
  TORCHFF_DEVICE void write(const double* sums, int array, int64_t atom, T& place) const {
    if (array == 0) return;
    place = T(place + 2 * (background(scalar_total(sums, kSourceTotal)) +
                           lattice_sum.self * sources[atom]));
  }
};

template <class T, int kOrder, class LatticeSum>
void mesh_of_order(const Call& call, Results& results, const LatticeSum& lattice_sum,
                   const char* sources_name) {
  Work work(call);
  const System<T> system = checked_system<T>(call);
  const int64_t atoms = system.atoms;
  const T* sources = checked<T>(call, sources_name, {atoms});
  const Vec3<int64_t> mesh = checked_mesh(call);
  checked<T>(call, "box", {3, 3});
  T *d_coords = results.gradient<T>("coords"), *d_box = results.gradient<T>("box");
  T* d_sources = results.gradient<T>(sources_name);

  const MeshBins bins(mesh);
  MeshFrame* frame = work.allocate<MeshFrame>(1);
  const MeshSort<T> sort{system,
                         sources,
                         mesh,
                         bins,
                         frame,
                         work.allocate<int>(bins.size() + 1),
                         work.allocate<int>(atoms),
                         work.allocate<MeshAtom<T>>(atoms),
                         work.allocate<MeshAtom<T>>(atoms)};
  const int64_t points = mesh.x * mesh.y * mesh.z, warps = StencilLane<T, kOrder>::warps(atoms);
  Tensor grid = empty_beside<T>(call.first(), {mesh.x, mesh.y, mesh.z});
  T* moduli = work.allocate<T>(mesh.x + mesh.y + mesh.z);
  double* sums = work.allocate<double>(kScalarSums);
  const Status status = work.new_status();
  static constexpr Spline<T> kSpline(kOrder);
  static constexpr Spline<double> kExactSpline(kOrder);

  work.over_items(prepare_mesh<T>, points, sort, kExactSpline, kOrder, frame, data_of<T>(grid),
                  moduli, sums, status);
  work.over_items(locate_atoms<T>, atoms, sort, status);
  scan(work, sort.bin_starts, bins.size());
  work.over_items(place_atoms<T>, atoms, sort);
  accumulate(work, data_of<T>(grid), points, [&](const Adder<T>& adder) {
    work.over_warps(spread_sources<T, kOrder>, warps, sort, kSpline, adder);
  });
  grid = forward_fft(grid);
  accumulate(work, sums, kScalarSums, [&](const Adder<double>& adder) {
    work.over_items(convolve<T, LatticeSum>, std::max(grid.numel(), atoms), sort, lattice_sum,
                    moduli, data_of<T>(grid), d_box != nullptr, adder);
  });
  if (d_coords || d_box || d_sources) {
    grid = inverse_fft(grid, mesh.z);
    const Gathered<T> gathered{d_coords, d_sources, d_box != nullptr};
    accumulate(work, sums, kScalarSums, [&](const Adder<double>& adder) {
      work.over_warps(gather_potential<T, kOrder>, warps, sort, kSpline, data_of<T>(grid), gathered,
                      adder);
    });
  }
  finish(work, Outputs<T, 2>{results.energy(), d_box, {d_coords, d_sources}, {3 * atoms, atoms}},
         MeshReader<T, LatticeSum>{lattice_sum, frame, sources}, sums, status);
}

}  // namespace torchff::TORCHFF_ISA
