#include "common/module.h"
#include "nblist/nblist_operators.h"

STABLE_TORCH_LIBRARY_FRAGMENT(torchff, library) {
  using namespace torchff::baseline;
  define(library, kNsquared);
  define(library, kNsquaredOut);
  define(library, kCellList);
  define(library, kCellListOut);
  define(library, kNeighborList);
  define(library, kRefreshClusters);
  define(library, kExpandClusters);
}

TORCHFF_MODULE(nblist)
