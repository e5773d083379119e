// A row of slabs, columns or clusters, and the look-up of those that are near an interval.
#pragma once

#include <utility>

#include "common/cpu/threads.h"

namespace torchff::TORCHFF_ISA {

// The extent of each along its own axis, and where its parts begin. Among the parts of one parent,
// both ends of the extents rise.
template <class S>
struct Level {
  std::vector<S> low, high;
  std::vector<int32_t> first;

  int64_t size() const { return int64_t(low.size()); }
  Range parts(int64_t index) const { return {first[index], first[index + 1]}; }

  TORCHFF_INLINE S gap(int64_t index, S from, S to) const {
    return std::max({S(0), low[index] - to, from - high[index]});
  }

  // Those among `all` that come within `reach` of [from, to].
  TORCHFF_INLINE Range overlapping(Range all, S from, S to, S reach) const {
    return {first_failing(all, [&](int64_t i) { return from - high[i] > reach; }),
            first_failing(all, [&](int64_t i) { return low[i] - to <= reach; })};
  }

 private:
  // A bisection without branches.
  template <class Predicate>
  static TORCHFF_INLINE int64_t first_failing(Range all, const Predicate& holds) {
    int64_t begin = all.begin, count = all.size();
    for (; count > 1; count -= count / 2) begin += holds(begin + count / 2 - 1) * (count / 2);
    return begin + (count == 1 && holds(begin));
  }
};

// Even bins over the parts of one parent, which bound `overlapping` in constant time.
template <class S>
class Ruler {
 public:
  static constexpr int kBinsPerPart = 8;

  struct Mark {
    int32_t first_reaching, first_beyond;
  };

  Ruler() = default;

  // Fills kBinsPerPart marks for each of `parts`.
  Ruler(const Level<S>& level, Range parts, Mark* marks)
      : marks_(marks), origin_(level.low[parts.begin]), last_(S(kBinsPerPart * parts.size() - 1)) {
    const int64_t bins = kBinsPerPart * parts.size();
    if (int64_t(last_) >= bins) last_ = std::nextafter(last_, S(0));
    scale_ = last_ / (level.high[parts.end - 1] - origin_);
    if (!(scale_ > 0 && scale_ < S(kInfinity))) scale_ = 1;
    std::fill_n(marks, bins, Mark{});
    for (int64_t part = parts.begin; part < parts.end; ++part) {
      ++marks[bin(level.high[part])].first_reaching;
      ++marks[bin(level.low[part])].first_beyond;
    }
    int32_t ended = int32_t(parts.begin), begun = ended;
    for (Mark* mark = marks; mark < marks + bins; ++mark) {
      ended += std::exchange(mark->first_reaching, ended);
      mark->first_beyond = begun += mark->first_beyond;
    }
  }

  // All the parts that meet [from, to], and perhaps more. Rounding keeps order, so it loses none.
  TORCHFF_INLINE Range around(S from, S to) const {
    return {marks_[bin(from)].first_reaching, marks_[bin(to)].first_beyond};
  }

 private:
  const Mark* marks_;
  S origin_, last_, scale_;

  TORCHFF_INLINE int64_t bin(S position) const {
    return int64_t(std::min(last_, std::max(S(0), (position - origin_) * scale_)));
  }
};

}  // namespace torchff::TORCHFF_ISA
