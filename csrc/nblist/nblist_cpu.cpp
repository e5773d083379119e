#include "nblist/cpu/cluster_lists.h"
#include "nblist/cpu/held_pairs.h"
#include "nblist/cpu/pair_lists.h"
// The drivers come first.
#include "nblist/nblist_kernels.h"
