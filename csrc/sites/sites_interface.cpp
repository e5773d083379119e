#include "common/module.h"
#include "sites/sites_operators.h"

TORCHFF_MODULE(sites) {
  define(library, kPlace);
  define(library, kSpread);
  define(library, kPlaceInPlace);
  define(library, kSpreadInPlace);
}
