// The schemas of torchff_nblist.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

inline constexpr const char* kNewBuffer =
    "Tensor coords, Tensor? box, float cutoff, int max_npairs=-1, Tensor? excl_row_ptr=None, "
    "Tensor? excl_col_indices=None, bool include_self=False";
inline constexpr const char* kGivenBuffer =
    "Tensor coords, Tensor? box, float cutoff, Tensor(a!) pairs, Tensor? excl_row_ptr=None, "
    "Tensor? excl_col_indices=None, bool include_self=False";

inline constexpr Operator kNsquared{"build_neighbor_list_nsquared", kNewBuffer, "(Tensor, Tensor)"};
inline constexpr Operator kNsquaredOut{"build_neighbor_list_nsquared_out", kGivenBuffer};
inline constexpr Operator kCellList{"build_neighbor_list_cell_list", kNewBuffer,
                                    "(Tensor, Tensor)"};
inline constexpr Operator kCellListOut{"build_neighbor_list_cell_list_out", kGivenBuffer};

inline constexpr Operator kNeighborList{
    "build_neighbor_list",
    "Tensor coords, Tensor? box, float cutoff, Tensor? exclusions=None, bool[] "
    "periodic=[True,True,True], bool full=False",
    "(Tensor, Tensor)"};

// Gives pairs, shifts, vectors and distances. `periodic` is (3,) or (B, 3).
inline constexpr Operator kMeasuredList{
    "build_measured_neighbor_list",
    "Tensor coords, Tensor? box, float cutoff, Tensor? periodic=None, bool full=True, Tensor? "
    "offsets=None",
    "(Tensor, Tensor, Tensor, Tensor)"};

// A result may not alias an argument. So if `previous` still fits, the CPU returns no bytes, and
// a GPU, which decides without the host, returns a copy.
inline constexpr Operator kRefreshClusters{
    "refresh_cluster_list",
    "Tensor coords, Tensor? box, float cutoff, float skin=0.0, Tensor? exclusions=None, Tensor? "
    "previous=None, Tensor? leading=None, Tensor? offsets=None"};
inline constexpr Operator kExpandClusters{"expand_cluster_list", "Tensor clusters",
                                          "(Tensor, Tensor)"};
inline constexpr Operator kPairsWithin{
    "pairs_within",
    "Tensor coords, Tensor? box, Tensor clusters, float cutoff, Tensor? offsets=None, bool "
    "always_shifts=False",
    "(Tensor, Tensor)"};

}  // namespace torchff::TORCHFF_ISA
