#include "common/module.h"
#include "vdw/vdw_operators.h"

TORCHFF_MODULE(vdw) {
  define(library, kLennardJones);
  define(library, kBuffered147);
  define(library, kBuffered147Clusters);
  define(library, kLennardJonesTail);
  define(library, kLennardJones1264Clusters);
  define(library, kLennardJones1264Tail);
}
