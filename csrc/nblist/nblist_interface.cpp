#include "common/direct.h"
#include "common/module.h"
#include "nblist/nblist_operators.h"

TORCHFF_MODULE(nblist) {
  define(library, kNsquared);
  define(library, kNsquaredOut);
  define(library, kCellList);
  define(library, kCellListOut);
  define(library, kNeighborList);
  define(library, kMeasuredList);
  define(library, kRefreshClusters);
  announce_direct(kRefreshClusters.name);
  define(library, kExpandClusters);
  define(library, kPairsWithin);
}
