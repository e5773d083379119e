#include "common/module.h"
#include "pme/pme_operators.h"

TORCHFF_MODULE(pme) {
  define(library, kPme);
  define(library, kMultipolePme);
  define(library, kDispersionPme);
}
