#include "common/module.h"
#include "md/md_operators.h"

TORCHFF_MODULE(md) {
  define(library, kDrawNormals);
  define(library, kAdvance);
}
