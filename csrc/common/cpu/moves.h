// Whether atoms have moved so far that their list lacks a pair.
//
// Two atoms can have come within the cutoff unlisted only if their moves add up to more than the
// list's leeway. The few that have moved half of it are seldom near each other, so those pairs are
// tested one by one. That makes a list last more than twice as long as a bound on the moves would.
#pragma once

#include <atomic>

#include "common/cpu/value_checks.h"
#include "common/list_rules.h"

namespace torchff::TORCHFF_ISA {

template <class T>
class Moves {
 public:
  Moves(const System<T>& system, const Vec3<double>* origins, const Leeway& leeway)
      : system_(system), origins_(origins), leeway_(leeway) {}

  TORCHFF_OUTLINE bool miss_no_pair(const Mat3<double>& box, double cutoff) const {
    const std::vector<Runner> runners = find_runners();
    if (runners.empty()) return true;
    if (runners.size() > kMostRunners || leeway_.distance == 0) return false;
    Cell<double> cell = reduce_cell(box, system_.box ? kAllAxes : 0);
    for (int axis = 0; axis < cell.rank; ++axis) {
      // Otherwise rounding may not find the one image within the cutoff.
      if (!(2.01 * cutoff * norm(transpose(cell.inverse)[axis]) < 1)) return false;
    }
    cell.orthogonal = true;
    return none_closes_in(runners, cell, cutoff);
  }

 private:
  using N = Pack<float>;
  // Testing more would take longer than the search that it puts off.
  static constexpr size_t kMostRunners = 384;

  // An atom that has moved more than half the leeway.
  struct Runner {
    double distance;
    int64_t atom;
  };

  struct Packed {
    Vec3<N> position, move;
    double longest;
  };

  const System<T>& system_;
  const Vec3<double>* origins_;
  const Leeway leeway_;

  TORCHFF_INLINE Vec3<double> position(int64_t atom) const {
    return Vec3<double>::load(system_.coords + 3 * atom);
  }
  TORCHFF_INLINE Vec3<double> move(int64_t atom) const {
    return leeway_.move(origins_[atom], position(atom));
  }

  // The furthest first.
  std::vector<Runner> find_runners() const {
    const double limit = square(leeway_.distance / 2);
    const auto parts = map_ranges(system_.atoms, kAtomsPerTask, [&](Range atoms) {
      std::vector<Runner> own;
      for (int64_t atom = atoms.begin; atom < atoms.end; ++atom) {
        const double distance2 = squared_norm(move(atom));
        if (__builtin_expect(distance2 <= limit, true)) continue;
        own.push_back({distance2 < kInfinity ? sqrt(distance2) : kInfinity, atom});
        if (own.size() > kMostRunners) break;
      }
      return own;
    });
    std::vector<Runner> all;
    for (const auto& part : parts) all.insert(all.end(), part.begin(), part.end());
    std::sort(all.begin(), all.end(),
              [](const Runner& a, const Runner& b) { return a.distance > b.distance; });
    return all;
  }

  bool none_closes_in(const std::vector<Runner>& runners, const Cell<double>& cell,
                      double cutoff) const {
    // In units of the cutoff and from the first runner, which suits float32 at any scale.
    const Vec3<double> centre = position(runners[0].atom);
    const auto place = [&](int64_t atom) TORCHFF_LAMBDA {
      Vec3<double> d = position(atom) - centre;
      cell.to_nearest_image(d);
      return d * (1 / cutoff);
    };
    const int64_t count = runners.size(), packs = (count + N::kLanes - 1) / N::kLanes;
    Buffer<Packed> packed(packs);
    double reach = 2 + 2 * runners[0].distance / cutoff;
    for (int row = 0; row < 3; ++row) reach += norm(cell.basis[row]) / cutoff;
    for (int64_t pack = 0; pack < packs; ++pack) {
      float lanes[6][N::kLanes];
      for (int lane = 0; lane < N::kLanes; ++lane) {
        const int64_t atom = runners[std::min(pack * N::kLanes + lane, count - 1)].atom;
        const Vec3<double> at = place(atom), by = move(atom) * (1 / cutoff);
        if (cell.rank == 0) reach = std::max(reach, 2 * norm(at));
        for (int axis = 0; axis < 3; ++axis)
          lanes[axis][lane] = float(at[axis]), lanes[3 + axis][lane] = float(by[axis]);
      }
      packed[pack] = {{N::load(lanes[0]), N::load(lanes[1]), N::load(lanes[2])},
                      {N::load(lanes[3]), N::load(lanes[4]), N::load(lanes[5])},
                      runners[pack * N::kLanes].distance};
    }
    const double rounding = 32 * std::numeric_limits<float>::epsilon() * reach;
    if (!(rounding < 1e-3)) return false;

    Cell<double> scaled = cell;
    scaled.basis = cell.basis * (1 / cutoff), scaled.inverse = cell.inverse * cutoff;
    const Cell<float> lattice = scaled.as<float>();
    const float within = float(square(1 + rounding)),
                listed = float(square(1 + leeway_.distance / cutoff - rounding));
    const double least = square(std::max(0.0, leeway_.distance - runners[0].distance));
    std::atomic<bool> none = true;
    for_ranges(system_.atoms, kAtomsPerTask, [&](Range atoms) {
      constexpr int kBlock = 256;
      for (int64_t first = atoms.begin; first < atoms.end && none; first += kBlock) {
        int32_t chosen[kBlock], *last = chosen;  // apart, as a branch would be hard to predict
        for (int64_t atom = first; atom < std::min(first + kBlock, atoms.end); ++atom)
          *last = int32_t(atom), last += squared_norm(move(atom)) >= least;
        for (const int32_t* atom = chosen; atom < last; ++atom) {
          const Vec3<double> own_move = move(*atom);
          const double needed = leeway_.distance - norm(own_move);
          const Vec3<N> at = place(*atom).template as<float>().template as<N>(),
                        by = (own_move * (1 / cutoff)).template as<float>().template as<N>();
          for (int64_t pack = 0; pack < packs && packed[pack].longest > needed; ++pack) {
            Vec3<N> now = packed[pack].position - at;
            lattice.to_nearest_image(now);
            const Vec3<N> then = now - packed[pack].move + by;
            if (bits_at_most(squared_norm(now), N(within)) &
                bits_at_most(N(listed), squared_norm(then))) {
              none = false;
            }
          }
        }
      }
    });
    return none;
  }
};

}  // namespace torchff::TORCHFF_ISA
