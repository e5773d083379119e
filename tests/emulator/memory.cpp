// Checks every load and store. -fsanitize=thread makes the compiler call the hooks at the end of
// this file, which take the place of the sanitizer's runtime.
#include <link.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "emulator.h"

namespace emulator {
namespace {

enum Access { kRead, kWrite, kAtomic };
const char* const kAccessNames[] = {"read", "write", "atomic update"};

struct Range {
  uintptr_t begin = 0, size = 0;
  const void* handle = nullptr;

  bool holds(uintptr_t at, size_t bytes) const {
    return at - begin < size && bytes <= size - (at - begin);
  }
};

bool any_holds(const std::vector<Range>& ranges, const void* at, size_t size) {
  for (const Range& range : ranges) {
    if (range.holds(uintptr_t(at), size)) return true;
  }
  return false;
}

// The latest accesses of one kind to a byte of shared memory. `who` is a thread, or kSeveralLanes
// plus a thread of the warp in question, or kSeveralWarps.
struct Use {
  uint64_t time, who;
};
constexpr unsigned kSeveralLanes = kMostThreads, kSeveralWarps = 2 * kMostThreads;

struct Module {
  Range constants, statics;
  std::vector<Use> uses;  // three for each byte of the statics
};

// An operator runs on one host thread. Never freed, since handles may be deleted at exit.
thread_local std::vector<Range>* tensors;
std::vector<Range> pinned;
std::mutex pinned_mutex;

// For the launch that is running. `hints` remembers the range that each instruction touched last.
Module* module;
std::vector<Range> allowed;
constexpr unsigned kFirstWritable = 2;  // after the constants and the parameters
uint8_t hints[1 << 14];

// Statics follow the constants, whose last part is made read-only after relocation.
int find_segments(dl_phdr_info* info, size_t, void* kernel) {
  uintptr_t constants = 0, end = 0;
  for (const auto* header = info->dlpi_phdr; header < info->dlpi_phdr + info->dlpi_phnum;
       ++header) {
    if (header->p_type == PT_LOAD) end = header->p_vaddr + header->p_memsz;
    if (header->p_type == PT_GNU_RELRO) constants = header->p_vaddr + header->p_memsz;
  }
  if (uintptr_t(kernel) - info->dlpi_addr >= constants) return 0;
  static std::map<uintptr_t, Module> modules;
  module = &modules[info->dlpi_addr];
  module->constants = {info->dlpi_addr, constants};
  module->statics = {info->dlpi_addr + constants, end - constants};
  module->uses.resize(3 * module->statics.size);
  return 1;
}

void check_shared(Access access, uintptr_t at, size_t size, const void* site) {
  const unsigned me = current->index, warp = me / kLanes;
  const auto in_warp = [=](Use use) { return (use.who & ~kSeveralLanes) / kLanes == warp; };
  const auto ordered = [=](Use use) {
    return use.time < times.block || use.who == me || (in_warp(use) && use.time < times.warp[warp]);
  };
  Use* uses = &module->uses[3 * (at - module->statics.begin)];
  // The bytes of a number mostly have one history, and then the first can speak for the rest.
  const bool alike = !memcmp(uses, uses + 3, 3 * sizeof(Use) * (size - 1));
  for (size_t byte = 0; byte < size; ++byte, uses += 3) {
    if (alike && byte > 0) {
      uses[access] = uses[access - 3];
      continue;
    }
    for (const Access other : {kRead, kWrite, kAtomic}) {
      if ((other == access && access != kWrite) || ordered(uses[other])) continue;
      fault(std::string("race in shared memory: no barrier between another thread's ") +
                kAccessNames[other] + " and this " + kAccessNames[access],
            site);
    }
    // The copy of a whole struct also reads its padding.
    if (access != kWrite && uses[kWrite].time < times.start && (size <= 8 || byte == 0)) {
      fault("shared memory read before it was written", site);
    }
    Use& own = uses[access];
    own = {times.now, ordered(own) ? me : in_warp(own) ? kSeveralLanes + me : kSeveralWarps};
  }
}

__attribute__((noinline)) void search(Access access, uintptr_t at, size_t size, const void* site) {
  if (module->statics.holds(at, size)) return check_shared(access, at, size, site);
  for (size_t i = access == kRead ? 0 : kFirstWritable; i < allowed.size(); ++i) {
    if (allowed[i].holds(at, size)) return void(hints[uintptr_t(site) % sizeof(hints)] = i);
  }
  std::string message = std::string(kAccessNames[access]) + " outside device memory";
  for (const Range& range : allowed) {
    if (!range.handle || at + 32 - range.begin >= range.size + 64) continue;
    message += ", at byte " + std::to_string(intptr_t(at - range.begin)) + " of a tensor of " +
               std::to_string(range.size) + " bytes";
  }
  fault(message, site);
}

__attribute__((noinline)) void check_host(Access access, const void* address, const void* site) {
  if (!is_device(address, 1)) return;
  report(std::string("host ") + kAccessNames[access] + " of device memory", site);
}

inline void check(Access access, const void* address, size_t size, size_t align, const void* site) {
  const uintptr_t at = uintptr_t(address);
  if (!current) return check_host(access, address, site);
  if (at - current->stack < kStackSize) return;
  if (at % align) fault("misaligned address", site);
  const unsigned hint = hints[uintptr_t(site) % sizeof(hints)];
  const bool usable = hint < allowed.size() && (access == kRead || hint >= kFirstWritable);
  if (!usable || !allowed[hint].holds(at, size)) search(access, at, size, site);
}

template <class T, class Combine>
T update(T* target, const void* site, Combine combine) {
  check(kAtomic, target, sizeof(T), sizeof(T), site);
  const T old = *target;
  *target = combine(old);
  return old;
}

}  // namespace

void open_memory(const Launch& launch) {
  if (!module || !module->constants.holds(uintptr_t(launch.kernel), 1)) {
    dl_iterate_phdr(find_segments, const_cast<void*>(launch.kernel));
  }
  allowed = {module->constants, {uintptr_t(launch.closure), launch.closure_size}};
  if (tensors) allowed.insert(allowed.end(), tensors->begin(), tensors->end());
  const std::lock_guard lock(pinned_mutex);
  allowed.insert(allowed.end(), pinned.begin(), pinned.end());
}

void add_tensor(const void* handle, const void* data, size_t size) {
  if (!tensors) tensors = new std::vector<Range>;
  remove_tensor(handle);
  tensors->push_back({uintptr_t(data), size, handle});
}

void remove_tensor(const void* handle) {
  if (!tensors) return;
  const auto same = [=](const Range& range) { return range.handle == handle; };
  tensors->erase(std::remove_if(tensors->begin(), tensors->end(), same), tensors->end());
}

void add_pinned(const void* data, size_t size) {
  const std::lock_guard lock(pinned_mutex);
  pinned.push_back({uintptr_t(data), size});
}

bool is_device(const void* data, size_t size) { return tensors && any_holds(*tensors, data, size); }

bool is_pinned(const void* data, size_t size) {
  const std::lock_guard lock(pinned_mutex);
  return any_holds(pinned, data, size);
}

}  // namespace emulator

using namespace emulator;

#define ATOMIC(name, T, result)                                   \
  T name(T* target, T value) noexcept {                           \
    return update(target, CALLER, [=](T old) { return result; }); \
  }
ATOMIC(atomicAdd, float, old + value)
ATOMIC(atomicAdd, double, old + value)
ATOMIC(atomicAdd, int, int(unsigned(old) + value))
ATOMIC(atomicAdd, unsigned long long, old + value)
ATOMIC(atomicMax, int, std::max(old, value))
ATOMIC(atomicExch, int, value)

#define HOOKS(size, align)                                                           \
  EXPORT void __tsan_read##size(void* at) { check(kRead, at, size, align, CALLER); } \
  EXPORT void __tsan_write##size(void* at) { check(kWrite, at, size, align, CALLER); }
HOOKS(1, 1)
HOOKS(2, 2)
HOOKS(4, 4)
HOOKS(8, 8)
HOOKS(16, 8)
EXPORT void __tsan_read_range(void* at, size_t size) { check(kRead, at, size, 1, CALLER); }
EXPORT void __tsan_write_range(void* at, size_t size) { check(kWrite, at, size, 1, CALLER); }
EXPORT void __tsan_vptr_update(void*, void*) {}
EXPORT void __tsan_init() {}

// The compiler leaves these three to the runtime.
#define COPY(name)                                                            \
  EXPORT void* __wrap_##name(void* target, const void* source, size_t size) { \
    if (size) check(kRead, source, size, 1, CALLER);                          \
    if (size) check(kWrite, target, size, 1, CALLER);                         \
    return name(target, source, size);                                        \
  }
COPY(memcpy)
COPY(memmove)
EXPORT void* __wrap_memset(void* target, int value, size_t size) {
  if (size) check(kWrite, target, size, 1, CALLER);
  return memset(target, value, size);
}

// It also replaces the atomics of host code, such as those of std::shared_ptr.
#define HOST_UPDATE(bits, name, builtin)                                                         \
  EXPORT uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t* at, uint##bits##_t value) { \
    return builtin(at, value, __ATOMIC_SEQ_CST);                                                 \
  }
#define HOST_ATOMICS(bits)                                               \
  EXPORT uint##bits##_t __tsan_atomic##bits##_load(uint##bits##_t* at) { \
    return __atomic_load_n(at, __ATOMIC_SEQ_CST);                        \
  }                                                                      \
  HOST_UPDATE(bits, store, __atomic_exchange_n)                          \
  HOST_UPDATE(bits, exchange, __atomic_exchange_n)                       \
  HOST_UPDATE(bits, fetch_add, __atomic_fetch_add)
HOST_ATOMICS(8)
HOST_ATOMICS(32)
HOST_ATOMICS(64)
EXPORT void __tsan_atomic_thread_fence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
