// The arguments of the operators on virtual sites, checked. torchff/sites.py makes their tables.
//
// A site hangs on its first parent, the anchor, and has a link from there to each other parent.
// Sites that share an atom are in one group, in which parents come before the sites built on them.
#pragma once

#include "common/batch.h"
#include "common/vec3.h"

namespace torchff::TORCHFF_ISA {

struct Site {
  int64_t atom, anchor, kind, first_link, end_link;
};

// Indices are held in range, so that a wrong table cannot reach other memory.
template <class T>
struct SiteInputs {
  static constexpr int kColumns = 6;  // those of a Site, and a level that the reference needs

  System<T> system;
  int64_t sites, links, groups;
  const int64_t *table, *link_table, *group_starts;
  const T *weights, *positions, *excess;

  explicit SiteInputs(const Call& call) : system(checked_system<T>(call)) {
    table = checked<int64_t>(call, "table", {kAny, kColumns});
    link_table = checked<int64_t>(call, "links", {kAny, 2});
    group_starts = checked<int64_t>(call, "groups", {kAny});
    sites = length_of(call, "table"), links = length_of(call, "links");
    groups = std::max<int64_t>(length_of(call, "groups") - 1, 0);
    weights = checked<T>(call, "weights", {links, 3});
    positions = checked<T>(call, "positions", {sites, 3});
    excess = checked<T>(call, "excess", {sites});
    if (sites > 0 && system.frame_atoms == 0) refuse("coords must hold the sites, got no atoms");
  }

  TORCHFF_INLINE int64_t group_start(int64_t group) const {
    return at_most(group_starts[group], sites);
  }
  TORCHFF_INLINE Site site(int64_t index) const {
    const int64_t* row = table + kColumns * index;
    return {atom(row[0]), atom(row[1]), row[2], at_most(row[3], links), at_most(row[4], links)};
  }
  TORCHFF_INLINE int64_t parent(int64_t link) const { return atom(link_table[2 * link + 1]); }

 private:
  static TORCHFF_INLINE int64_t at_most(int64_t index, int64_t last) {
    return int64_t(std::min(uint64_t(index), uint64_t(last)));
  }
  TORCHFF_INLINE int64_t atom(int64_t index) const {
    return at_most(index, system.frame_atoms - 1);
  }
};

// That of an array with a vector for each of `rows`, in each frame.
inline std::vector<int64_t> shape_for_rows(const Call& call, int64_t rows) {
  if (const Copies frames = frame_count(call)) return {*frames, rows, 3};
  return {rows, 3};
}

template <class T>
T* checked_vectors(const Call& call, std::string_view name, int64_t rows) {
  const Copies frames = frame_count(call);
  return frames ? checked_in_place<T>(call, name, {*frames, rows, 3})
                : checked_in_place<T>(call, name, {rows, 3});
}

}  // namespace torchff::TORCHFF_ISA
