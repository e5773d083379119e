// The schemas of torchff_md. They serve torchff.Simulation, which alone makes their tables.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

// Fills `noise`, (B, 4, Q), with standard normal numbers that depend only on the seed, the stream,
// the step, the replica and their place.
inline constexpr Operator kDrawNormals{"_draw_normals",
                                       "Tensor(a!) noise, Tensor step, int seed, int stream", "()"};

// Kicks and constrains the velocities. With `drifts`, it then moves and constrains the atoms, and
// rounds their positions into `coords`. See advance_inputs.h.
inline constexpr Operator kAdvance{
    "_advance_atoms",
    "Tensor(a!) coords, Tensor(b!) positions, Tensor(c!) velocities, Tensor(d!) scratch, "
    "Tensor(e!) step, Tensor(f!) fault, Tensor gradient, Tensor inverse_masses, Tensor free_atoms, "
    "Tensor waters, Tensor water_lengths, Tensor groups, Tensor group_atoms, Tensor rounds, Tensor "
    "pairs, Tensor lengths, float tolerance, float timestep, float kick, bool drifts, bool counts, "
    "Tensor? noise, Tensor? noise_scales, float decay",
    "()"};

}  // namespace torchff::TORCHFF_ISA
