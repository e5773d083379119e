// Faults that tools/sanitize.py must see reported. Each is called with 3.
#include <climits>
#include <cstdlib>

#include "common/cpu/scratch.h"

using namespace torchff::TORCHFF_ISA;

// Only large buffers call these, whose real forms would need a whole module.
double torchff::memory_left() { std::abort(); }
void torchff::refuse_memory(std::string_view, double, double, std::string_view) { std::abort(); }

#define PLANTED extern "C" __attribute__((visibility("default")))

// Into the room that is left for alignment.
PLANTED void write_past_a_buffer(int count) {
  const Buffer<float> buffer(count);
  static_cast<volatile float*>(buffer.data())[count] = 1;
}

// The first use says how much to keep, and the second takes it from the kept memory.
PLANTED void write_past_kept_scratch(int count) {
  Scratch().take<float>(count);
  Scratch scratch;
  static_cast<volatile float*>(scratch.take<float>(count))[count] = 1;
}

PLANTED int overflow_an_integer(int count) { return INT_MAX - 1 + count; }

PLANTED int cast_a_huge_real(int count) { return int(1e30 * count); }
