// Tasks on torch's thread pool. The split depends only on the work and the thread count, and sums
// run in task order, so results are the same from run to run.
#pragma once

#include <algorithm>
#include <exception>
#include <memory>
#include <new>
#include <vector>

#include "common/batch.h"
#include "common/function_ref.h"
#include "common/memory.h"

#if defined(TORCHFF_SANITIZE)
#include <sanitizer/asan_interface.h>
#endif

namespace torchff::TORCHFF_ISA {

struct Range {
  int64_t begin = 0, end = 0;

  int64_t size() const { return end - begin; }
  bool holds(int64_t index) const { return uint64_t(index - begin) < uint64_t(size()); }
};

// Below about this many atoms, a simple pass over them is not worth waking a thread for.
inline constexpr int64_t kAtomsPerTask = 4096;

// Set while a thread works through its own share of a batch's systems.
inline thread_local bool works_alone = false;

TORCHFF_OUTLINE int task_count(int64_t work, int64_t least_per_task) {
  if (works_alone) return 1;
  return int(std::clamp<int64_t>(work / least_per_task, 1, torch::stable::get_num_threads()));
}

inline Range share_of(int64_t count, int task, int tasks) {
  return {count * task / tasks, count * (task + 1) / tasks};
}

TORCHFF_OUTLINE void run_tasks(int tasks, FunctionRef<void(int)> body) {
  if (tasks == 1) return body(0);
  // An exception that crosses torch's parallel_for loses its message.
  std::vector<std::exception_ptr> errors(tasks);
  const auto run = [&](int64_t begin, int64_t end) {
    for (int task = int(begin); task < end; ++task) {
      try {
        body(task);
      } catch (...) {
        errors[task] = std::current_exception();
      }
    }
  };
  torch::stable::parallel_for(0, tasks, 1, run);
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

// Calls `body(range)` on equal shares of [0, count).
TORCHFF_OUTLINE void for_ranges(int64_t count, int64_t least_per_task,
                                FunctionRef<void(Range)> body) {
  const int tasks = task_count(count, least_per_task);
  run_tasks(tasks, [&](int task) { body(share_of(count, task, tasks)); });
}

// The same, returning what each call returned.
template <class Body>
auto map_ranges(int64_t count, int64_t least_per_task, const Body& body) {
  const int tasks = task_count(count, least_per_task);
  std::vector<decltype(body(Range()))> parts(tasks);
  run_tasks(tasks, [&](int task) { parts[task] = body(share_of(count, task, tasks)); });
  return parts;
}

// Calls `body(system)` for each. If they are many or small, each thread takes whole ones, which
// hold about the same number of atoms in all. Otherwise the threads share each system in turn.
TORCHFF_OUTLINE void for_systems(const Batch& batch, int64_t least_atoms_per_task,
                                 FunctionRef<void(int64_t)> body) {
  const int tasks = task_count(batch.atoms + batch.systems, least_atoms_per_task);
  int64_t largest = 0;
  for (int64_t s = 0; s < batch.systems; ++s) largest = std::max(largest, batch.size(s));
  const bool alone =
      tasks > 1 && batch.systems > 1 && (largest * tasks <= batch.atoms || largest < kAtomsPerTask);
  run_tasks(alone ? tasks : 1, [&](int task) {
    struct Restore {
      bool before = works_alone;
      ~Restore() { works_alone = before; }
    } restore;
    works_alone |= alone;
    const Range share = share_of(batch.atoms + batch.systems, task, alone ? tasks : 1);
    for (int64_t s = 0; s < batch.systems; ++s) {
      const int64_t middle = batch.begin(s) + batch.size(s) / 2 + s;
      if (middle >= share.begin && middle < share.end) body(s);
    }
  });
}

// Tells AddressSanitizer that of `size` bytes from `start`, only those of `used` may be touched.
inline void fence([[maybe_unused]] char* start, [[maybe_unused]] int64_t size,
                  [[maybe_unused]] Range used) {
#if defined(TORCHFF_SANITIZE)
  __asan_poison_memory_region(start, size);
  __asan_unpoison_memory_region(start + used.begin, used.size());
#endif
}

// Uninitialised memory that starts on a cache line.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(int64_t size) {
    check_memory("the call's working arrays", double(size) * sizeof(T));
    memory_.reset(new char[size * sizeof(T) + kLine]);
    const int64_t slack = reinterpret_cast<char*>(data()) - memory_.get(), bytes = size * sizeof(T);
    fence(memory_.get(), bytes + kLine, {slack, slack + bytes});
  }

  static Buffer zeros(int64_t size) {
    Buffer buffer(size);
    std::fill_n(buffer.data(), size, T());
    return buffer;
  }
  T* data() const {
    return reinterpret_cast<T*>((reinterpret_cast<uintptr_t>(memory_.get()) + kLine - 1) & -kLine);
  }
  T& operator[](int64_t index) const { return data()[index]; }

 private:
  static constexpr uintptr_t kLine = 64;
  std::unique_ptr<char[]> memory_;
};

// One task's contribution to the stretch of an array that it touches.
template <class T>
struct Partial {
  Range range;
  Buffer<T> values;

  Partial() = default;
  explicit Partial(Range touched) : range(touched), values(Buffer<T>::zeros(touched.size())) {}

  T& operator[](int64_t index) const { return values[index - range.begin]; }
};

template <class T, class Part>
TORCHFF_OUTLINE void sum_parts(T* total, int64_t size, int tasks,
                               FunctionRef<const Part&(int)> partial, bool adds) {
  for_ranges(size, 8 * kAtomsPerTask, [&](Range own) {
    if (!adds) std::fill(total + own.begin, total + own.end, T(0));
    for (int task = 0; task < tasks; ++task) {
      const auto& part = partial(task);
      const auto* values = part.values.data();
      const int64_t first = part.range.begin, end = std::min(own.end, part.range.end);
      for (int64_t i = std::max(own.begin, first); i < end; ++i) total[i] += T(values[i - first]);
    }
  });
}

// Overwrites `total` with the sum of `partial(task)` over the tasks, or `adds` that to it.
template <class T, class Select>
void sum_partials(T* total, int64_t size, int tasks, const Select& partial, bool adds = false) {
  static_assert(std::is_reference_v<decltype(partial(0))>);
  sum_parts<T, std::decay_t<decltype(partial(0))>>(total, size, tasks, partial, adds);
}

}  // namespace torchff::TORCHFF_ISA
