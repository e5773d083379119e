// Sums sources into groups of waves, and gathers a potential back at them, an atom in each lane.
#pragma once

#include "common/cpu/simd_math.h"
#include "common/cpu/threads.h"
#include "common/mesh_geometry.h"
#include "common/source_inputs.h"
#include "ewald/waves.h"

namespace torchff::TORCHFF_ISA {

template <class S>
class Structure {
  using T = Real<S>;
  using Wide = Like<S, double>;
  using N = Like<S, Pack<T>>;
  static constexpr int kLanes = Pack<T>::kLanes;

 public:
  Structure(const WaveGroups& groups, const SourceInputs<S>& inputs, const Mat3<Wide>& inverse_box)
      : groups_(groups),
        inputs_(inputs),
        atoms_(inputs.system.atoms),
        packs_((atoms_ + kLanes - 1) / kLanes),
        places_(packs_) {
    for_ranges(packs_, kAtomsPerTask / 4 / kLanes, [&](Range packs) {
      for (int64_t pack = packs.begin; pack < packs.end; ++pack) locate(pack, inverse_box);
    });
  }

  int gather_tasks() const { return task_count(packs_, 1 + kGroupsPerTask / groups_.size()); }

  // Each task's part of the groups' sums.
  std::vector<Buffer<Wide>> spread(const Mat3<S>& axes) const {
    constexpr int kMostGroupsHeld = 1 << 22;
    std::vector<Buffer<Wide>> parts(std::min(gather_tasks(), kMostGroupsHeld / groups_.size()));
    run_tasks(int(parts.size()), [&](int task) {
      parts[task] = Buffer<Wide>::zeros(int64_t(groups_.size()) * kGroupSums);
      const Range own = share_of(packs_, task, int(parts.size()));
      const Buffer<Phase<N>> phases(phase_count() * std::min<int64_t>(own.size(), kBlock));
      for (int64_t first = own.begin; first < own.end; first += kBlock) {
        const Range block{first, std::min(first + kBlock, own.end)};
        inputs_.with_rank(
            [&](auto rank) { spread_block<rank>(block, axes, phases.data(), parts[task].data()); });
      }
    });
    return parts;
  }

  // Calls `visit(task, atom, source, potential)` for each atom.
  template <class Visit>
  void gather(const S* coefficients, const Visit& visit) const {
    const int tasks = gather_tasks();
    run_tasks(tasks, [&](int task) {
      const Range own = share_of(packs_, task, tasks);
      const Buffer<Phase<N>> phases(phase_count());
      inputs_.with_depth([&](auto rank, auto depth) {
        for (int64_t pack = own.begin; pack < own.end; ++pack) {
          const Jet<N, depth> lanes = gather_pack<depth>(pack, coefficients, phases.data());
          for (int64_t lane = 0, atom = pack * kLanes; lane < kLanes && atom < atoms_;
               ++lane, ++atom) {
            Jet<S, depth> potential;
            for (int k = 0; k < jet_size(depth); ++k)
              potential.terms[k] = lanes.terms[k][int(lane)];
            visit(task, atom, Source<S, rank>::load(inputs_.sources, atom), potential);
          }
        }
      });
    });
  }

 private:
  // The packs that are summed before their lanes are, and the packs times groups worth a thread.
  static constexpr int kBlock = 32, kGroupsPerTask = 2048;

  const WaveGroups groups_;
  const SourceInputs<S>& inputs_;
  const int64_t atoms_, packs_;
  const Buffer<Place<N>> places_;

  int phase_count() const { return groups_.counts.x + groups_.counts.y + groups_.counts.z; }

  template <class Get>
  static N from_lanes(const Get& get) {
    T lanes[kParts<S>][kLanes];
    for (int lane = 0; lane < kLanes; ++lane) {
      for (int part = 0; part < kParts<S>; ++part) lanes[part][lane] = part_of(get(lane), part);
    }
    return from_parts<S>([&](int part) { return Pack<T>::load(lanes[part]); });
  }

  void locate(int64_t pack, const Mat3<Wide>& inverse_box) const {
    Place<S> lanes[kLanes]{};
    for (int64_t lane = 0, atom = pack * kLanes; lane < kLanes && atom < atoms_; ++lane, ++atom) {
      const auto turns = inputs_.coords.template row<double>(atom) * inverse_box;
      if (!is_near_enough(value_of(turns))) refuse_far_atom(atom, norm(value_of(turns)));
      lanes[lane] = Place<S>::at(turns);
    }
    for (int axis = 0; axis < 3; ++axis) {
      places_[pack].coarse[axis] = from_lanes([&](int lane) { return lanes[lane].coarse[axis]; });
      places_[pack].fine[axis] = from_lanes([&](int lane) { return lanes[lane].fine[axis]; });
    }
  }

  // Fills `memory` with a table for each axis, indexed by the wave and then by the pack.
  __attribute__((noinline)) Vec3<const Phase<N>*> tabulate(Range packs, Phase<N>* memory) const {
    Vec3<const Phase<N>*> tables;
    for (int axis = 0; axis < 3; ++axis) {
      tables[axis] = memory;
      for (int wave = 0; wave < groups_.counts[axis]; ++wave) {
        for (int64_t pack = packs.begin; pack < packs.end; ++pack)
          *memory++ = places_[pack].phase(axis, wave);
      }
    }
    return tables;
  }

  template <int kRank>
  Jet<N, kRank> moments_of(int64_t pack, const Mat3<S>& axes) const {
    Jet<S, kRank> lanes[kLanes]{};
    for (int64_t lane = 0, atom = pack * kLanes; lane < kLanes && atom < atoms_; ++lane, ++atom)
      lanes[lane] = Source<S, kRank>::load(inputs_.sources, atom).along(axes);
    Jet<N, kRank> moments;
    for (int k = 0; k < jet_size(kRank); ++k)
      moments.terms[k] = from_lanes([&](int lane) { return lanes[lane].terms[k]; });
    return moments;
  }

  template <int kRank>
  void spread_block(Range packs, const Mat3<S>& axes, Phase<N>* memory, Wide* totals) const {
    const int count = int(packs.size());
    const Vec3<const Phase<N>*> phases = tabulate(packs, memory);
    Jet<N, kRank> moments[kBlock];
    for (int n = 0; n < count; ++n) moments[n] = moments_of<kRank>(packs.begin + n, axes);
    for (int column = 0; column < groups_.columns(); ++column) {
      const int x = column / groups_.counts.y, y = column % groups_.counts.y;
      ColumnShare<N, kRank> shares[kBlock];
      for (int n = 0; n < count; ++n) {
        shares[n] = ColumnShare<N, kRank>::of(moments[n], {phases.x[x * count + n], x},
                                              {phases.y[y * count + n], y});
      }
      for (int z = 0; z < groups_.counts.z; ++z, totals += kGroupSums) {
        N sums[kGroupSums]{};
        for (int n = 0; n < count; ++n) shares[n].add_to_group({phases.z[z * count + n], z}, sums);
        TORCHFF_UNROLL
        for (int k = 0; k < kGroupSums; ++k) totals[k] += Wide(sum(sums[k]));
      }
    }
  }

  template <int kDepth>
  Jet<N, kDepth> gather_pack(int64_t pack, const S* coefficients, Phase<N>* memory) const {
    const Vec3<const Phase<N>*> phases = tabulate({pack, pack + 1}, memory);
    Jet<N, kDepth> total{};
    for (int x = 0; x < groups_.counts.x; ++x) {
      Jet<N, kDepth> plane{};  // a sum in two stages rounds less
      for (int y = 0; y < groups_.counts.y; ++y) {
        plane += column_potential<kDepth>(groups_, coefficients, x, y, phases.x[x], phases.y[y],
                                          [&](int z) TORCHFF_LAMBDA { return phases.z[z]; });
      }
      total += plane;
    }
    return total;
  }
};

}  // namespace torchff::TORCHFF_ISA
