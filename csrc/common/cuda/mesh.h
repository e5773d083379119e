// The mesh driver on a GPU: the long-range energy of point sources, by B-splines and FFTs.
#pragma once

#include "common/cuda/grid.h"
#include "common/cuda/stencils.h"
#include "common/mesh_inputs.h"

namespace torchff::TORCHFF_ISA {

// `moduli` holds the three axes one after another.
template <class S, class T = Real<S>>
__global__ void prepare_mesh(MeshSort<S> sort, const __grid_constant__ Spline<double> spline,
                             Reals<S, T> grid, T* moduli, double* sums, int64_t sum_count,
                             Status status) {
  const Vec3<int64_t> mesh = sort.mesh;
  const int64_t systems = sort.system.systems;
  for (T* values : grid.parts) clear(values, systems * sort.points());
  clear(sums, sum_count);
  clear(sort.bin_starts, systems * sort.bins.size());
  // From the end of the grid, since the first threads have the boxes to work out.
  for (int64_t threads = int64_t(gridDim.x) * blockDim.x, i = threads - 1 - thread_index();
       i < mesh.x + mesh.y + mesh.z; i += threads) {
    const int axis = (i >= mesh.x) + (i >= mesh.x + mesh.y);
    const int64_t wave = i - (axis > 0 ? mesh.x : 0) - (axis > 1 ? mesh.y : 0);
    moduli[i] = T(sort.wave_factor(spline, axis, wave));
  }
  status.begin(sort.system, [&](int64_t system) {
    const Mat3<double> box = set_frame(sort, system, sort.frames, status);
    for (int axis = 0; axis < 3; ++axis) {
      const double needed = points_needed(box, axis, sort.max_spacing, sort.order);
      if (needed > mesh[axis]) status.fail(Problem::kCoarseMesh, nullptr, axis, mesh[axis], needed);
    }
  });
}

// E = ½·Σ G(m²)·|S(m)|² / V over the waves m, and the spectrum becomes that of dE/d(mesh). The sums
// over the sources ride along, to save a launch.
template <class S, class LatticeSum, class T = Real<S>>
__global__ void __launch_bounds__(kBlockSize, 1)
    convolve(MeshSort<S> sort, LatticeSum lattice_sum, const T* moduli, Reals<S, T> spectrum,
             Adder<double> adder) {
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
    const bool edge = sort.is_edge(0, x) || sort.is_edge(1, y) || sort.is_edge(2, z);
    S factor = 0;
    for (int flip = 0; flip <= edge; ++flip) {
      const auto modulus = [&](int32_t first, int32_t index, int32_t size) {
        return moduli[first + (flip ? opposite_wave(index, size) : index)];
      };
      const S weight = modulus(0, x, mesh.x) * modulus(mesh.x, y, mesh.y) *
                       modulus(mesh.x + mesh.y, z, mesh.z) * inverse_volume * T(edge ? 0.5 : 1);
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
  add_source_sums(sort, lattice_sum.self, adder);
}

template <class S, class LatticeSum>
void on_mesh(const Call& call, Results& results, const LatticeSum& lattice_sum) {
  using T = Real<S>;
  Work work(call);
  const MeshInputs<S> inputs(call, results);
  const Vec3<int64_t> mesh = inputs.mesh;
  const int64_t atoms = inputs.system.atoms, systems = inputs.system.systems;
  const int64_t points = systems * mesh.x * mesh.y * mesh.z;
  if (points > kMostBatchPoints)
    refuse("the meshes of a batch must hold at most 2^30 points on a GPU, got ", points);
  if (systems == 0) return;
  const SourceSums<S> sums{work, inputs};
  const MeshBins bins(mesh, systems);
  const MeshSort<S> sort{inputs,
                         bins,
                         sums.frames,
                         work.allocate<int>(systems * bins.size() + 1),
                         work.allocate<int>(atoms),
                         work.allocate<MeshAtom<S>>(atoms),
                         work.allocate<MeshAtom<S>>(atoms)};
  Grid<S> grid(call.first(), mesh, systems);
  T* moduli = work.allocate<T>(mesh.x + mesh.y + mesh.z);
  const Spline<T>& spline = kSplines<T>[inputs.order - kLeastOrder];

  work.over_items(prepare_mesh<S>, points, sort, kSplines<double>[inputs.order - kLeastOrder],
                  grid.values(), moduli, sums.values, sums.count, sums.status);
  work.over_items(locate_atoms<S>, atoms, sort, sums.status);
  scan(work, sort.bin_starts, systems * bins.size());
  work.over_items(place_atoms<S>, atoms, sort);
  for (int part = 0; part < kParts<S>; ++part) {
    accumulate(work, grid.values().parts[part], points, {}, [&](const Adder<T>& adder) {
      inputs.with_rank([&](auto rank) {
        constexpr int kRank = decltype(rank)::value;
        with_order<S, kRank>(inputs.order, [&](auto order) {
          constexpr int kOrder = decltype(order)::value;
          work.over_warps(spread_sources<S, kOrder, kRank>, stencil_warps<kOrder>(atoms), sort,
                          spline, part, adder);
        });
      });
    });
  }
  grid.to_spectrum();
  sums.add([&](const Adder<double>& adder) {
    work.over_items(convolve<S, LatticeSum>, std::max(points / 2, atoms), sort, lattice_sum, moduli,
                    grid.values(), adder);
  });
  if (inputs.wants_gradients()) {
    grid.from_spectrum();
    sums.add([&](const Adder<double>& adder) {
      inputs.with_depth([&](auto rank, auto depth) {
        constexpr int kRank = decltype(rank)::value, kDepth = decltype(depth)::value;
        with_order<S, kRank>(inputs.order, [&](auto order) {
          constexpr int kOrder = decltype(order)::value;
          work.over_warps(gather_potential<S, kOrder, kRank, kDepth>, stencil_warps<kOrder>(atoms),
                          sort, spline, lattice_sum.self, grid.values(), adder);
        });
      });
    });
  }
  sums.write(results, lattice_sum.self);
}

}  // namespace torchff::TORCHFF_ISA
