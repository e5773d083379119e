// Runs a grid one block at a time, with a fiber for each thread. The lanes of a warp take turns,
// each running until it has to wait for the others.
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <mutex>
#include <numeric>
#include <random>
#include <vector>

#include "emulator.h"

__attribute__((visibility("default"))) uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {
namespace {

// kShuffle is the first of six: three kinds, in two sizes.
enum Awaited { kStart, kExit, kBlockBarrier, kWarpBarrier, kBallot, kShuffle };
const char* const kAwaitedNames[] = {"its start",  "its exit", "__syncthreads",
                                     "__syncwarp", "a ballot", "a shuffle"};

Thread threads[kMostThreads];
void* scheduler[5];
const Launch* running;
std::minstd_rand generator;
std::string fault_message;
const void* fault_site;

// The warp that is running. Lanes read one side of `offers` while earlier lanes fill the other.
Thread* warp;
unsigned lanes, turn, scramble, side;
uint64_t votes[2], offers[2][kLanes];

[[noreturn]] __attribute__((noipa)) void jump(void** target) { __builtin_longjmp(target, 1); }

void** next_lane() {
  if (turn == lanes) return scheduler;
  Thread* const next = current = warp + (turn++ ^ scramble);
  threadIdx.x = next->index;
  return next->awaited == kStart ? next->start : next->resume;
}

// Each return after a switch is mispredicted, so this reads the result and callers end with it.
__attribute__((noipa)) uint64_t await(int what, unsigned mask, const void* site,
                                      const uint64_t* result = votes) {
  if (mask != ~0u) fault("a warp operation without the full mask", site);
  current->awaited = what;
  current->site = site;
  if (!__builtin_setjmp(current->resume)) jump(next_lane());
  return *result;
}

[[noreturn]] __attribute__((noipa)) void run_thread() {
  running->run(running->closure);
  current->awaited = kExit;
  current->site = nullptr;
  jump(next_lane());
}

// This frame never returns, so every later thread on this stack can start from it.
void fiber_main() {
  if (!__builtin_setjmp(current->start)) jump(scheduler);
  run_thread();
}

__attribute__((noipa)) void make_fiber(unsigned index) {
  void* stack = mmap(nullptr, kStackSize, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  current = &(threads[index] = {index, uintptr_t(stack)});
  ucontext_t context;
  getcontext(&context);
  // Staggered, or the tops of all the stacks would compete for the same sets of the cache.
  context.uc_stack = {stack, 0, kStackSize - index % kLanes * 1088};
  makecontext(&context, fiber_main, 0);
  if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

__attribute__((noipa)) void run_lanes() {
  turn = 0;
  if (!__builtin_setjmp(scheduler)) jump(next_lane());
}

// Until it exits or reaches __syncthreads. False after a fault.
bool run_warp(unsigned index) {
  warp = threads + index * kLanes;
  lanes = std::min(kLanes, blockDim.x - index * kLanes);
  scramble = lanes == kLanes ? generator() % kLanes : 0;
  const auto state = [](const Thread& thread) {
    return "thread " + std::to_string(thread.index) + " is at " +
           kAwaitedNames[std::min<int>(thread.awaited, kShuffle)];
  };
  do {
    votes[side ^= 1] = 0;
    run_lanes();
    if (!fault_message.empty()) return false;
    for (const Thread* lane = warp + 1; lane < warp + lanes; ++lane) {
      if (lane->awaited == warp->awaited) continue;
      fault_message = "divergent warp: " + state(*warp) + " while " + state(*lane);
      fault_site = warp->site ? warp->site : lane->site;
      return false;
    }
    if (warp->awaited == kWarpBarrier) times.warp[index] = ++times.now;
  } while (warp->awaited > kBlockBarrier);
  return true;
}

std::vector<unsigned> random_order(unsigned count) {
  std::vector<unsigned> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), generator);
  return order;
}

// As on the hardware, __syncthreads does not wait for warps that have exited.
bool run_block() {
  for (unsigned i = 0; i < blockDim.x; ++i) threads[i].awaited = kStart;
  times.start = times.now + 1;
  for (bool live = true; live;) {
    live = false;
    times.block = ++times.now;
    for (const unsigned index : random_order((blockDim.x + kLanes - 1) / kLanes)) {
      if (threads[index * kLanes].awaited == kExit) continue;
      if (!run_warp(index)) return false;
      live |= warp->awaited != kExit;
    }
  }
  return true;
}

}  // namespace

void fault(const std::string& message, const void* site) {
  fault_message = message + ", by thread " + std::to_string(current->index);
  fault_site = site;
  jump(scheduler);
}

cudaError_t launch(const Launch& launch) {
  if (launch.blocks - 1 >= 0x7FFFFFFF || launch.threads - 1 >= kMostThreads) {
    return fail("invalid grid or block size for " + kernel_name(launch.kernel));
  }
  if (launch.closure_size - sizeof(launch.kernel) > 4096) {
    return fail("more than 4096 bytes of parameters for " + kernel_name(launch.kernel));
  }
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  for (static unsigned fibers = 0; fibers < launch.threads; ++fibers) make_fiber(fibers);
  running = &launch;
  gridDim.x = launch.blocks;
  blockDim.x = launch.threads;
  fault_message.clear();
  open_memory(launch);
  for (const unsigned block : random_order(launch.blocks)) {
    blockIdx.x = block;
    if (run_block()) continue;
    report(
        fault_message + " in block " + std::to_string(block) + " of " + kernel_name(launch.kernel),
        fault_site);
    break;
  }
  current = nullptr;
  return status();
}

uint64_t shuffle(Shuffle kind, unsigned mask, uint64_t bits, int size, int operand,
                 int width) noexcept {
  if (lanes < kLanes) fault("a shuffle in a partial warp", CALLER);
  if (width < 1 || width > 32 || (width & (width - 1))) fault("invalid shuffle width", CALLER);
  const int lane = current->index % kLanes, first = lane & -width;
  int source = first | (operand & (width - 1));
  if (kind == kXor)
    source = unsigned(lane ^ operand) < unsigned(first + width) ? lane ^ operand : lane;
  if (kind == kUp) source = unsigned(operand) <= unsigned(lane - first) ? lane - operand : lane;
  offers[side][lane] = bits;
  return await(kShuffle + 2 * kind + size / 8, mask, CALLER, &offers[side][source]);
}

}  // namespace emulator

using namespace emulator;

void __syncthreads() noexcept { await(kBlockBarrier, ~0u, CALLER); }
void __syncwarp(unsigned mask) noexcept { await(kWarpBarrier, mask, CALLER); }

unsigned __ballot_sync(unsigned mask, int vote) noexcept {
  if (lanes < kLanes) fault("a ballot in a partial warp", CALLER);
  votes[side] |= unsigned(vote != 0) << current->index % kLanes;
  return await(kBallot, mask, CALLER, &votes[side]);
}
