// The mesh driver on a GPU: the long-range energy of point sources, by B-splines and FFTs.
#pragma once

#include "common/cuda/stencils.h"
#include "common/fft.h"
#include "common/mesh_inputs.h"

namespace torchff::TORCHFF_ISA {

// `moduli` holds the three axes one after another.
template <class S, class T = Real<S>>
__global__ void prepare_mesh(MeshSort<S> sort, const __grid_constant__ Spline<double> spline,
                             int order, Reals<S, T> grid, T* moduli, double* sums, Status status) {
  const Vec3<int64_t> mesh = sort.mesh;
  for (T* values : grid.parts) clear(values, mesh.x * mesh.y * mesh.z);
  clear(sums, kParts<S> * kScalarSums);
  clear(sort.bin_starts, sort.bins.size());
  TORCHFF_EACH_ITEM(i, mesh.x + mesh.y + mesh.z) {
    int64_t wave = i, size = mesh.x;
    if (i >= mesh.x) wave -= mesh.x, size = mesh.y;
    if (i >= mesh.x + mesh.y) wave -= mesh.y, size = mesh.z;
    moduli[i] = T(inverse_squared_modulus(spline, order, wave, size));
  }
  // Not the first thread, which has a modulus to work out.
  if (blockIdx.x + 1 != gridDim.x || threadIdx.x + 1 != blockDim.x) return;
  *status.failed = 0;
  const auto box = sort.box.box_with(status.checked_box(sort.system.box));
  *sort.frame = {inverse(box), abs(determinant(box))};
  for (int axis = 0; axis < 3; ++axis) {
    const double needed = points_needed(value_of(box), axis, sort.max_spacing, order);
    if (needed > mesh[axis]) status.fail(Problem::kCoarseMesh, nullptr, axis, mesh[axis], needed);
  }
}

// E = ½·Σ G(m²)·|S(m)|² / V over the waves m, and the spectrum becomes that of dE/d(mesh). The sums
// over the sources ride along, to save a launch.
template <class S, class LatticeSum, class T = Real<S>>
__global__ void __launch_bounds__(kBlockSize)
    convolve(MeshSort<S> sort, LatticeSum lattice_sum, const T* moduli, Reals<S, T> spectrum,
             Adder<double> adder) {
  using Wide = Like<S, double>;
  const Vec3<int32_t> mesh = sort.mesh.template as<int32_t>();
  const int32_t waves = mesh.z / 2 + 1;
  const Mat3<S> reciprocal = transpose(sort.frame->inverse_box).template as<S>();
  const S inverse_volume = S(1 / sort.frame->volume);
  Wide energy = 0, total = 0, squares = 0;
  Mat3<S> strain{};
  TORCHFF_EACH_ITEM(item, int64_t(mesh.x) * mesh.y * waves) {
    const int32_t row = int32_t(item) / waves, z = int32_t(item) % waves;
    const int32_t x = row / mesh.y, y = row % mesh.y;
    const S real = spectrum[2 * item], imaginary = spectrum[2 * item + 1];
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
    energy += Wide(factor * power * T(0.5));
    if (adder.measuring) continue;
    spectrum.set(2 * item, real * factor), spectrum.set(2 * item + 1, imaginary * factor);
  }
  adder.add_over_warp(kEnergy, warp_index(), energy);
  if (sort.d_box) adder.add_box_over_warp(warp_index(), strain);

  if (warp_index() * kWarpSize >= sort.system.atoms) return;
  TORCHFF_EACH_ITEM(atom, sort.system.atoms) {
    total += Wide(sort.sources[atom]), squares += square(Wide(sort.sources[atom]));
  }
  adder.add_over_warp(kSourceTotal, warp_index(), total);
  adder.add_over_warp(kSourceSquares, warp_index(), squares);
}

// The arrays are the gradients for the coordinates, and for the sources.
template <class S, class LatticeSum>
struct MeshReader {
  using Scalar = Like<S, double>;

  LatticeSum lattice_sum;
  const MeshFrame<Scalar>* frame;
  Reals<S> sources;

  TORCHFF_DEVICE Scalar background(const Scalar& total) const {
    return lattice_sum.background * total / frame->volume;
  }
  TORCHFF_DEVICE Scalar per_volume(const Scalar* scalars) const {
    return scalars[kEnergy] + background(scalars[kSourceTotal]) * scalars[kSourceTotal];
  }
  TORCHFF_DEVICE double energy(const Scalar* scalars) const {
    return result_of(per_volume(scalars) + lattice_sum.self * scalars[kSourceSquares]);
  }
  TORCHFF_DEVICE Mat3<double> d_box(const Scalar* scalars) const {
    return mesh_box_gradient(frame->inverse_box, Mat3<Scalar>::load(scalars + kBoxSums),
                             per_volume(scalars));
  }
  TORCHFF_DEVICE void write(const double* sums, int array, int64_t atom, Real<S>& place) const {
    if (array == 0) return;
    const Scalar total = from_parts<S>(
        [&](int part) { return scalar_total(sums + part * kScalarSums, kSourceTotal); });
    place = Real<S>(
        place + 2 * (result_of(background(total)) + lattice_sum.self * result_of(sources[atom])));
  }
};

template <class S, int kOrder, class LatticeSum>
void mesh_of_order(const Call& call, Results& results, const LatticeSum& lattice_sum,
                   const char* sources_name) {
  using T = Real<S>;
  Work work(call);
  const MeshInputs<S> inputs(call, results, sources_name);
  const Vec3<int64_t> mesh = inputs.mesh;
  const int64_t atoms = inputs.system.atoms, points = mesh.x * mesh.y * mesh.z;
  const int64_t warps = StencilLane<S, kOrder>::warps(atoms), sum_count = kParts<S> * kScalarSums;
  const MeshBins bins(mesh);
  const MeshSort<S> sort{inputs,
                         bins,
                         work.allocate<MeshFrame<Like<S, double>>>(1),
                         work.allocate<int>(bins.size() + 1),
                         work.allocate<int>(atoms),
                         work.allocate<MeshAtom<S>>(atoms),
                         work.allocate<MeshAtom<S>>(atoms)};
  Grid<S> grid(call.first(), mesh);
  T* moduli = work.allocate<T>(mesh.x + mesh.y + mesh.z);
  double* sums = work.allocate<double>(sum_count);
  const Status status = work.new_status();
  static constexpr Spline<T> kSpline(kOrder);
  static constexpr Spline<double> kExactSpline(kOrder);

  work.over_items(prepare_mesh<S>, points, sort, kExactSpline, kOrder, grid.values(), moduli, sums,
                  status);
  work.over_items(locate_atoms<S>, atoms, sort, status);
  scan(work, sort.bin_starts, bins.size());
  work.over_items(place_atoms<S>, atoms, sort);
  for (int part = 0; part < kParts<S>; ++part) {
    accumulate(work, grid.values().parts[part], points, [&](const Adder<T>& adder) {
      work.over_warps(spread_sources<S, kOrder>, warps, sort, kSpline, part, adder);
    });
  }
  grid.to_spectrum();
  accumulate(work, sums, sum_count, [&](const Adder<double>& adder) {
    work.over_items(convolve<S, LatticeSum>, std::max(points / 2, atoms), sort, lattice_sum, moduli,
                    grid.values(), adder);
  });
  if (inputs.wants_gradients()) {
    grid.from_spectrum();
    accumulate(work, sums, sum_count, [&](const Adder<double>& adder) {
      work.over_warps(gather_potential<S, kOrder>, warps, sort, kSpline, grid.values(), adder);
    });
  }
  const Outputs<T, 2> outputs{
      results.energy(), inputs.d_box, {inputs.d_coords, inputs.d_sources}, {3 * atoms, atoms}};
  finish(work, outputs, MeshReader<S, LatticeSum>{lattice_sum, sort.frame, inputs.sources}, sums,
         status);
}

}  // namespace torchff::TORCHFF_ISA
