#include "nblist/cuda/held_pairs.h"
#include "nblist/cuda/pair_lists.h"
#include "nblist/cuda/tile_lists.h"
// The drivers come first.
#include "nblist/nblist_kernels.h"
