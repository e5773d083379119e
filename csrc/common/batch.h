// How a call's atoms fall into systems: one system, frames of one, or several that are
// concatenated.
//
// Drivers see every batch as concatenated. An argument that the systems share is repeated for them,
// except index tables, which are read again for each frame.
#pragma once

#include <algorithm>

#include "common/checks.h"

namespace torchff::TORCHFF_ISA {

// Slots and list offsets are 32-bit. Padding can quadruple the atoms, and add 32 for each system.
inline constexpr int64_t kMostAtoms = int64_t(1) << 28, kMostSystems = int64_t(1) << 24;

// For an argument with values for atoms or rows.
template <class T>
const T* checked_by_frame(const Call& call, std::string_view name,
                          std::initializer_list<int64_t> shape) {
  return call.has(name) ? checked_copies<T>(call, name, shape, frame_count(call)) : nullptr;
}

// For a box or a table of types.
template <class T>
const T* checked_by_system(const Call& call, std::string_view name,
                           std::initializer_list<int64_t> shape) {
  return checked_copies<T>(call, name, shape, batch_size(call));
}

// The last index below `count` whose `start(index)` is at most `value`, by bisection.
template <class Start>
TORCHFF_INLINE int64_t last_at_most(int64_t value, int64_t count, const Start& start) {
  int64_t low = 0, high = count;
  while (high - low > 1) (start((low + high) / 2) <= value ? low : high) = (low + high) / 2;
  return low;
}

// Offsets that have not been checked give wrong answers here, but none that is out of range.
struct Batch {
  int64_t systems, atoms;
  int64_t frames, frame_atoms;  // concatenated systems make one frame
  const int64_t* offsets;

  static TORCHFF_OUTLINE Batch of(const Call& call, int64_t frame_atoms) {
    const int64_t systems = batch_size(call).value_or(1), frames = frame_count(call).value_or(1);
    if (systems > kMostSystems)
      refuse("a batch must hold at most ", kMostSystems, " systems, got ", systems, " in ",
             call.has("offsets") ? "offsets" : call.name(0));
    // Tables are made for one frame's atoms, even if there are no frames.
    if (const int64_t atoms = std::max<int64_t>(frames, 1) * frame_atoms; atoms > kMostAtoms)
      refuse("coords must hold at most ", kMostAtoms, " atoms, got ", atoms);
    if (systems == 0 && frames * frame_atoms > 0)
      refuse("offsets must have shape (B + 1,) with B > 0 for ", frame_atoms, " atoms, got (1,)");
    return {systems, frames * frame_atoms, frames, frame_atoms,
            checked_or_null<int64_t>(call, "offsets", {kAny})};
  }

  TORCHFF_INLINE int64_t begin(int64_t system) const {
    if (!offsets) return system * frame_atoms;
    return std::min(std::max(offsets[system], int64_t(0)), atoms);
  }
  TORCHFF_INLINE int64_t size(int64_t system) const { return begin(system + 1) - begin(system); }
  TORCHFF_INLINE bool holds(int64_t system, int64_t atom) const {
    return begin(system) <= atom && atom < begin(system + 1);
  }

  TORCHFF_INLINE int64_t system_of(int64_t atom) const {
    if (systems == 1) return 0;
    if (!offsets) return uint32_t(atom) / uint32_t(frame_atoms);
    return last_at_most(atom, systems, [&](int64_t system) { return offsets[system]; });
  }

  // Whether entry `index` of the offsets, from 0 to `systems`, is as it must be.
  TORCHFF_INLINE bool offset_is_valid(int64_t index) const {
    return (index == 0 ? offsets[0] == 0 : offsets[index] >= offsets[index - 1]) &&
           (index < systems || offsets[index] == atoms);
  }
};

// The atoms of a whole batch, with a box for each system.
template <class T>
struct System : Batch {
  const T* coords;
  const T* box;  // null without periodicity

  TORCHFF_INLINE const T* box_of(int64_t system) const { return box ? box + 9 * system : nullptr; }

  System part(int64_t system) const {
    return {
        {1, size(system), 1, size(system), nullptr}, coords + 3 * begin(system), box_of(system)};
  }
};

template <class T>
TORCHFF_OUTLINE System<T> checked_system(const Call& call) {
  // An operator takes frames if it takes offsets.
  const Copies frames = call.position("offsets") >= 0 ? frame_count(call) : Copies();
  const T* coords = checked_copies<T>(call, "coords", {kAny, 3}, frames);
  const Batch batch = Batch::of(call, length_of(call, "coords", -2));
  return {batch, coords, call.has("box") ? checked_by_system<T>(call, "box", {3, 3}) : nullptr};
}

// The shape of a call's (T, T) tables. They are repeated only if one of them is (B, T, T).
struct TypeTables {
  int64_t types = 0, count = 0;
  int64_t stride = 0;  // from one system's table to the next

  template <class T>
  static TORCHFF_OUTLINE TypeTables checked_from(const Call& call,
                                                 const std::vector<const char*>& names) {
    if (names.empty()) return {};
    Copies copies;
    for (const char* name : names)
      copies = call.tensor(name).dim() == 3 ? batch_size(call) : copies;
    const int64_t types = checked_table_size(call, names[0], copies);
    for (const char* name : names) checked_copies<T>(call, name, {types, types}, copies);
    return {types, copies.value_or(1), copies ? types * types : 0};
  }

  TORCHFF_INLINE int64_t entries() const { return count * types * types; }
  TORCHFF_INLINE int64_t mirrored(int64_t entry) const {
    const int64_t own = entry % (types * types);
    return entry - own + own % types * types + own / types;
  }
};

}  // namespace torchff::TORCHFF_ISA
