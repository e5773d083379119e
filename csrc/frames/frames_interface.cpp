#include "common/module.h"
#include "frames/frames_operators.h"

TORCHFF_MODULE(frames) { define(library, kRotatedMomentSum); }
