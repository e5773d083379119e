// Errors in the values of tensors. The CPU raises them at once, and a GPU when the host next looks.
#pragma once

#include "common/batch.h"

namespace torchff::TORCHFF_ISA {

inline constexpr double kMostCells = 1e8, kMostImages = 1e7, kMostPairs = 2e10;
inline constexpr double kMostTiles = INT32_MAX;  // pairs of clusters, whose offsets are 32-bit

inline constexpr const char* kPairsInReach = "the pairs within the cutoff";
inline constexpr const char* kAskForUnits = "are coords, box and cutoff in the same units?";

// `frames` and `frame_atoms` are those of the batch.
[[noreturn]] inline void refuse_coordinate(double value, int64_t atom, int64_t frames,
                                           int64_t frame_atoms) {
  refuse("coords must be finite, got ", value, " for atom ", atom % frame_atoms,
         frames > 1 ? " of frame " + std::to_string(atom / frame_atoms) : "");
}

[[noreturn]] inline void refuse_offset(int64_t atoms, int64_t value, int64_t index) {
  refuse("offsets must rise from 0 to ", atoms, ", as those of a sorted batch index do, got ",
         value, " in place ", index);
}

[[noreturn]] inline void refuse_mixed_row(std::string_view name, int64_t first, int64_t other,
                                          int64_t row) {
  refuse(name, " must join atoms of one system, got atoms ", first, " and ", other, " in row ",
         row);
}

[[noreturn]] inline void refuse_far_atom(int64_t atom, double cells) {
  refuse("coords must be within ", kMostCells, " cells of the origin, got atom ", atom, " at ",
         cells);
}

template <class T>
[[noreturn]] void refuse_box(const T* values) {
  std::ostringstream text;
  for (int i = 0; i < 9; ++i) text << (i == 0 ? "[[" : i % 3 ? ", " : "], [") << values[i];
  refuse("box must hold finite, independent lattice vectors, got the singular ", text.str(), "]]");
}

[[noreturn]] inline void refuse_index(std::string_view name, int64_t limit, int64_t index,
                                      int64_t row) {
  refuse(name, " must hold indices from 0 to ", limit - 1, ", got ", index, " in row ", row);
}

[[noreturn]] inline void refuse_row_starts(int64_t count, int64_t first, int64_t last, bool falls) {
  refuse("excl_row_ptr must rise from 0 to ", count, ", the length of excl_col_indices, got ",
         first, " to ", last, falls ? " with a fall" : "");
}

[[noreturn]] inline void refuse_list(std::string_view name = "clusters") {
  refuse(name, " must be a list from torchff.ops.cluster_list, got other bytes");
}

[[noreturn]] inline void refuse_outdated_list() {
  refuse(
      "clusters must fit coords, box and cutoff, got an outdated list: refresh it with "
      "torchff.ops.cluster_list");
}

[[noreturn]] inline void refuse_search(double radius, double shortest) {
  refuse("cutoff must reach at most ", kMostImages, " images of the box and ", kMostPairs,
         " pairs, got ", radius, " with a lattice vector of ", shortest,
         ": are they in the same units?");
}

[[noreturn]] inline void refuse_crowd(double most, const char* what, double cutoff, int64_t atoms) {
  refuse("cutoff must reach at most ", int64_t(most), " ", what, ", got ", cutoff,
         ", which reaches more among these ", atoms, " atoms: ", kAskForUnits);
}

[[noreturn]] inline void refuse_coarse_mesh(int64_t axis, int64_t points, double needed) {
  refuse("box must suit the mesh's ", points, " points along lattice vector ", axis,
         ", got one that needs ", std::ceil(needed),
         ": choose the mesh for this box, as PME.for_box does");
}

[[noreturn]] inline void refuse_pair_count(int64_t found) {
  refuse("cutoff must reach fewer than 2^31 pairs, for count to hold them, got ", found);
}

}  // namespace torchff::TORCHFF_ISA
