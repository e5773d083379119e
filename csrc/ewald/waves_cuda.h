// The wave driver on a GPU: the long-range energy of point sources, summed wave by wave.
//
// A warp sums the atoms for one group of waves, and later the groups for one atom, so only a
// system's scalars need atomic additions.
#pragma once

#include "common/cuda/source_sums.h"
#include "common/mesh_inputs.h"
#include "ewald/wave_inputs.h"

namespace torchff::TORCHFF_ISA {

template <class S>
struct WaveCall : WaveInputs<S> {
  MeshFrame<Like<S, double>>* frames;
  Place<S>* places;
  S* spectrum;  // the sums of each system's groups, and then the potential's coefficients

  TORCHFF_INLINE int64_t all_groups() const { return this->system.systems * this->groups.size(); }
};

template <class S>
__global__ void prepare_waves(WaveCall<S> call, double* sums, int64_t sum_count, Status status) {
  clear(sums, sum_count);
  status.begin(call.system, [&](int64_t system) { set_frame(call, system, call.frames, status); });
}

template <class S>
__global__ void find_places(WaveCall<S> call, Status status) {
  TORCHFF_EACH_ITEM(atom, call.system.atoms) {
    const int64_t system = call.system.system_of(atom);
    call.places[atom] = Place<S>::at(checked_turns(call, atom, call.frames[system], status));
  }
}

template <class S, int kRank>
__global__ void __launch_bounds__(kBlockSize) sum_groups(WaveCall<S> call) {
  using Wide = Like<S, double>;
  constexpr int kRun = 16 * kWarpSize;  // the atoms that are summed before float64 takes over
  const int64_t item = warp_index(), system = item / call.groups.size();
  if (item >= call.all_groups()) return;
  const Vec3<int> wave = call.groups.wave(int(item % call.groups.size()));
  const int64_t end = call.system.begin(system + 1);
  const Mat3<S> axes = waves_to_cartesian<S>(call.frames[system].inverse_box);
  Wide totals[kGroupSums]{};
  for (int64_t first = call.system.begin(system) + lane_index(); first < end; first += kRun) {
    S sums[kGroupSums]{};
    for (int64_t atom = first; atom < std::min(first + kRun, end); atom += kWarpSize) {
      const Place<S> place = call.places[atom];
      ColumnShare<S, kRank>::of(Source<S, kRank>::load(call.sources, atom).along(axes),
                                {place.phase(0, wave.x), wave.x}, {place.phase(1, wave.y), wave.y})
          .add_to_group({place.phase(2, wave.z), wave.z}, sums);
    }
    TORCHFF_UNROLL
    for (int k = 0; k < kGroupSums; ++k) totals[k] += Wide(sums[k]);
  }
  TORCHFF_UNROLL
  for (int k = 0; k < kGroupSums; ++k) {
    const Wide total = warp_sum(totals[k]);
    if (lane_index() == k) call.spectrum[item * kGroupSums + k] = S(total);
  }
}

// The sums over the sources ride along, to save a launch.
template <class S, class LatticeSum>
__global__ void __launch_bounds__(kBlockSize)
    weigh_groups(WaveCall<S> call, LatticeSum lattice_sum, Adder<double> adder) {
  using Wide = Like<S, double>;
  const int64_t count = call.all_groups();
  TORCHFF_EACH_ITEM_IN_WARPS(index, count) {
    const int64_t item = std::min(index, count - 1);
    const int system = int(item / call.groups.size());
    S* group = call.spectrum + item * kGroupSums;
    Wide sums[kGroupSums];
    TORCHFF_UNROLL
    for (int k = 0; k < kGroupSums; ++k) sums[k] = index < count ? Wide(group[k]) : Wide(0);
    Mat3<Wide> strain{};
    const Wide energy =
        weigh_group(lattice_sum, call.frames[system].inverse_box, call.frames[system].volume,
                    call.groups.wave(int(item % call.groups.size())), sums, &strain);
    adder.add_over_warp(system, kEnergy, warp_index(), energy);
    if (call.d_box) adder.add_box_over_warp(system, warp_index(), strain);
    if (adder.measuring || index >= count) continue;
    TORCHFF_UNROLL
    for (int k = 0; k < kGroupSums; ++k) group[k] = S(sums[k]);
  }
  add_source_sums(call, lattice_sum.self, adder);
}

template <class S, int kRank, int kDepth>
__global__ void __launch_bounds__(kBlockSize)
    gather_waves(WaveCall<S> call, SelfTerms self, Adder<double> adder) {
  const int64_t atom = warp_index();
  if (atom >= call.system.atoms) return;
  const int system = int(call.system.system_of(atom));
  const S* coefficients = call.spectrum + int64_t(system) * call.groups.size() * kGroupSums;
  const Place<S> place = call.places[atom];
  Jet<S, kDepth> potential{};
  for (int column = lane_index(); column < call.groups.columns(); column += kWarpSize) {
    const int x = column / call.groups.counts.y, y = column % call.groups.counts.y;
    potential +=
        column_potential<kDepth>(call.groups, coefficients, x, y, place.phase(0, x),
                                 place.phase(1, y), [&](int z) { return place.phase(2, z); });
  }
  TORCHFF_UNROLL
  for (int k = 0; k < (Jet<S, kDepth>::kSize); ++k)
    potential.terms[k] = warp_sum(potential.terms[k]);
  if (lane_index() != 0) return;
  write_gradients(call, system, atom, Source<S, kRank>::load(call.sources, atom), potential,
                  waves_to_cartesian<S>(call.frames[system].inverse_box), self, adder);
}

template <class S, class LatticeSum>
void over_waves(const Call& given, Results& results, const LatticeSum& lattice_sum) {
  Work work(given);
  const WaveInputs<S> inputs(given, results);
  const int64_t atoms = inputs.system.atoms, systems = inputs.system.systems;
  const int64_t groups = systems * inputs.groups.size();
  if (groups * kGroupSums > kMostBatchPoints)
    refuse("a batch must hold at most 2^30 waves on a GPU, got about ", groups * kGroupSums);
  if (systems == 0) return;
  const SourceSums<S> sums{work, inputs};
  const WaveCall<S> call{inputs, sums.frames, work.allocate<Place<S>>(atoms),
                         work.allocate<S>(groups * kGroupSums)};

  work.over_items(prepare_waves<S>, sums.count, call, sums.values, sums.count, sums.status);
  work.over_items(find_places<S>, atoms, call, sums.status);
  inputs.with_rank(
      [&](auto rank) { work.over_warps(sum_groups<S, decltype(rank)::value>, groups, call); });
  sums.add([&](const Adder<double>& adder) {
    work.over_items(weigh_groups<S, LatticeSum>, std::max(groups, atoms), call, lattice_sum, adder);
  });
  if (inputs.wants_gradients()) {
    sums.add([&](const Adder<double>& adder) {
      inputs.with_depth([&](auto rank, auto depth) {
        work.over_warps(gather_waves<S, decltype(rank)::value, decltype(depth)::value>, atoms, call,
                        lattice_sum.self, adder);
      });
    });
  }
  sums.write(results, lattice_sum.self);
}

}  // namespace torchff::TORCHFF_ISA
