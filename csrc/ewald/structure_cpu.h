// Sums sources into groups of waves, and gathers a potential back at them, an atom in each lane.
#pragma once

#include "common/cpu/simd_math.h"
#include "common/cpu/threads.h"
#include "common/mesh_geometry.h"
#include "ewald/waves.h"

namespace torchff::TORCHFF_ISA {

template <class S>
class Structure {
  using T = Real<S>;
  using Wide = Like<S, double>;
  using N = Like<S, Pack<T>>;
  static constexpr int kLanes = Pack<T>::kLanes;

 public:
  Structure(const WaveGroups& groups, const Reals<S>& coords, int64_t atoms,
            const Mat3<Wide>& inverse_box)
      : groups_(groups), atoms_(atoms), packs_((atoms + kLanes - 1) / kLanes), places_(packs_) {
    for_ranges(packs_, kAtomsPerTask / 4 / kLanes, [&](Range packs) {
      for (int64_t pack = packs.begin; pack < packs.end; ++pack) locate(pack, coords, inverse_box);
    });
  }

  int gather_tasks() const { return task_count(packs_, 1 + kGroupsPerTask / groups_.size()); }

  // Each task's part of the groups' sums.
  std::vector<Buffer<Wide>> spread(const Reals<S>& sources) const {
    constexpr int kMostGroupsHeld = 1 << 22;
    std::vector<Buffer<Wide>> parts(std::min(gather_tasks(), kMostGroupsHeld / groups_.size()));
    run_tasks(int(parts.size()), [&](int task) {
      parts[task] = Buffer<Wide>::zeros(int64_t(groups_.size()) * kGroupSums);
      const Range own = share_of(packs_, task, int(parts.size()));
      const Buffer<Phase<N>> phases(phase_count() * std::min<int64_t>(own.size(), kBlock));
      for (int64_t first = own.begin; first < own.end; first += kBlock) {
        spread_block({first, std::min(first + kBlock, own.end)}, sources, phases.data(),
                     parts[task].data());
      }
    });
    return parts;
  }

  // Calls `visit(task, atom, potential)` for each atom.
  template <class Visit>
  void gather(const S* coefficients, const Visit& visit) const {
    const int tasks = gather_tasks();
    run_tasks(tasks, [&](int task) {
      const Range own = share_of(packs_, task, tasks);
      const Buffer<Phase<N>> phases(phase_count());
      for (int64_t pack = own.begin; pack < own.end; ++pack) {
        const auto [value, slope] = gather_pack(pack, coefficients, phases.data());
        for (int lane = 0; lane < kLanes && pack * kLanes + lane < atoms_; ++lane) {
          visit(task, pack * kLanes + lane,
                Potential<S>{value[lane], {slope.x[lane], slope.y[lane], slope.z[lane]}});
        }
      }
    });
  }

 private:
  // The packs that are summed before their lanes are, and the packs times groups worth a thread.
  static constexpr int kBlock = 32, kGroupsPerTask = 2048;

  const WaveGroups groups_;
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

  void locate(int64_t pack, const Reals<S>& coords, const Mat3<Wide>& inverse_box) const {
    Place<S> lanes[kLanes]{};
    for (int64_t lane = 0, atom = pack * kLanes; lane < kLanes && atom < atoms_; ++lane, ++atom) {
      const auto turns = coords.template row<double>(atom) * inverse_box;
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

  void spread_block(Range packs, const Reals<S>& sources, Phase<N>* memory, Wide* totals) const {
    const int count = int(packs.size());
    const Vec3<const Phase<N>*> phases = tabulate(packs, memory);
    N strengths[kBlock];
    for (int n = 0; n < count; ++n) {
      const int64_t first = (packs.begin + n) * kLanes;
      strengths[n] = from_lanes(
          [&](int lane) { return first + lane < atoms_ ? sources[first + lane] : S(0); });
    }
    for (int column = 0; column < groups_.columns(); ++column) {
      const Phase<N>* x = phases.x + column / groups_.counts.y * count;
      const Phase<N>* y = phases.y + column % groups_.counts.y * count;
      ColumnShare<N> shares[kBlock];
      for (int n = 0; n < count; ++n) shares[n] = ColumnShare<N>::of(strengths[n], x[n], y[n]);
      for (int z = 0; z < groups_.counts.z; ++z, totals += kGroupSums) {
        N sums[kGroupSums]{};
        for (int n = 0; n < count; ++n) shares[n].add_to_group(phases.z[z * count + n], sums);
        TORCHFF_UNROLL
        for (int k = 0; k < kGroupSums; ++k) totals[k] += Wide(sum(sums[k]));
      }
    }
  }

  Potential<N> gather_pack(int64_t pack, const S* coefficients, Phase<N>* memory) const {
    const Vec3<const Phase<N>*> phases = tabulate({pack, pack + 1}, memory);
    Potential<N> total{};
    for (int x = 0; x < groups_.counts.x; ++x) {
      Potential<N> plane{};  // a sum in two stages rounds less
      for (int y = 0; y < groups_.counts.y; ++y) {
        plane += Potential<N>::of_column(groups_, coefficients, x, y, phases.x[x], phases.y[y],
                                         [&](int z) TORCHFF_LAMBDA { return phases.z[z]; });
      }
      total += plane;
    }
    return total;
  }
};

}  // namespace torchff::TORCHFF_ISA
