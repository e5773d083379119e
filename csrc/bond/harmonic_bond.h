// ½·k·(r − b0)², and AMOEBA's bond with cubic and quartic corrections. Parameters: b0, k.
#pragma once

#include "common/springs.h"

namespace torchff::TORCHFF_ISA {

using HarmonicBond = Bonded<Length, Harmonic>;

template <class T>
using AmoebaBond = Bonded<Length, Anharmonic<T, 2>>;

}  // namespace torchff::TORCHFF_ISA
