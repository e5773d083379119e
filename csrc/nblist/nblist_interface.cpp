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
  define(library, kExpandClusters);
  define(library, kPairsWithin);
}
