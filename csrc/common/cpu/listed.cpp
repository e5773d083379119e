// The part of the listed driver that no formula enters, compiled once for all the modules.
#include "common/cpu/listed_blocks.h"

namespace torchff::TORCHFF_ISA {

TORCHFF_LISTED_DRIVERS(template);

}  // namespace torchff::TORCHFF_ISA
