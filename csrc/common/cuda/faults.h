// Bad values that a kernel finds. The call's results become NaN, and the kernel leaves a note in
// host memory, where the next call sees it without waiting for the device.
#pragma once

#include "common/cell.h"
#include "common/checks.h"
#include "common/cuda/warp.h"
#include "common/refusals.h"

namespace torchff::TORCHFF_ISA {

enum class Problem : int32_t {
  kNone,
  kCoordinate,
  kFarAtom,
  kBox,
  kIndex,
  kOffset,
  kMixedRow,
  kRowStarts,
  kNotAList,
  kOutdatedList,
  kFullList,
  kSearch,
  kPairCount,
  kCoarseMesh,
};

struct Fault {
  union Value {
    double real;
    int64_t integer;
  };

  const char* name;  // a host string
  Value values[9];

  [[noreturn]] void raise(Problem problem) const {
    const Value* v = values;
    const char* argument = name ? name : "";
    if (problem == Problem::kCoordinate)
      refuse_coordinate(v[0].real, v[1].integer, v[2].integer, v[3].integer);
    if (problem == Problem::kOffset) refuse_offset(v[0].integer, v[1].integer, v[2].integer);
    if (problem == Problem::kMixedRow)
      refuse_mixed_row(argument, v[0].integer, v[1].integer, v[2].integer);
    if (problem == Problem::kFarAtom) refuse_far_atom(v[0].integer, v[1].real);
    if (problem == Problem::kIndex)
      refuse_index(argument, v[0].integer, v[1].integer, v[2].integer);
    if (problem == Problem::kRowStarts)
      refuse_row_starts(v[0].integer, v[1].integer, v[2].integer, v[3].integer);
    if (problem == Problem::kNotAList) refuse_list(argument);
    if (problem == Problem::kOutdatedList) refuse_outdated_list();
    if (problem == Problem::kSearch) refuse_search(v[0].real, v[1].real);
    if (problem == Problem::kPairCount) refuse_pair_count(v[0].integer);
    if (problem == Problem::kCoarseMesh) refuse_coarse_mesh(v[0].integer, v[1].integer, v[2].real);
    if (problem == Problem::kFullList) {
      refuse("a neighbor list in a CUDA graph cannot grow beyond its ", v[0].integer,
             " tiles, got ", v[1].integer,
             ": make a call with these coordinates, then capture the graph again");
    }
    double box[9];
    for (int i = 0; i < 9; ++i) box[i] = v[i].real;
    refuse_box(box);
  }
};

// In pinned host memory. Kernels touch it only when they have news.
struct Mailbox {
  static constexpr int kRequests = 61;

  volatile Problem problem;
  Fault fault;
  // From lists that are nearly full: a key in the high half, and the tiles needed in the low half.
  volatile uint64_t requests[kRequests];
};

// A table of indices that kernels check before they follow.
struct Indices {
  const int64_t* values;
  int64_t limit;
  const char* name;
};

// What a kernel reports through.
struct Status {
  int* failed;  // for this call
  Mailbox* mailbox;

  // Only the first fault of a call is noted, and it never replaces one that the host has yet to
  // see.
  template <class... Values>
  TORCHFF_DEVICE void fail(Problem problem, const char* name, Values... values) const {
    if (atomicExch(failed, 1) || mailbox->problem != Problem::kNone) return;
    mailbox->fault.name = name;
    [[maybe_unused]] Fault::Value* next = mailbox->fault.values;
    (put(*next++, values), ...);
    __threadfence_system();
    mailbox->problem = problem;
  }

  // For a call's first kernel, in blocks of kBlockSize. It clears the flag, checks the offsets, and
  // calls `prepare(system)` for each. Afterwards the threads of block 0 may report faults too.
  template <class Prepare>
  TORCHFF_DEVICE void begin(const Batch& batch, const Prepare& prepare) const {
    if (batch.systems <= kBlockSize && blockIdx.x == 0) {
      if (threadIdx.x == 0) *failed = 0;
      __syncthreads();
    }
    TORCHFF_EACH_ITEM(system, batch.systems) {
      for (int64_t index = system; batch.offsets && index <= system + 1; ++index) {
        if (batch.offset_is_valid(index)) continue;
        fail(Problem::kOffset, nullptr, batch.atoms, batch.offsets[index], index);
      }
      prepare(system);
    }
    // Bad offsets are then reported ahead of what follows from them.
    if (batch.offsets && blockIdx.x == 0) __syncthreads();
  }

  template <class T>
  TORCHFF_DEVICE bool is_finite(const System<T>& system, int64_t atom) const {
    TORCHFF_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const T value = system.coords[3 * atom + axis];
      if (value - value == 0) continue;
      fail(Problem::kCoordinate, nullptr, value, atom, system.frames, system.frame_atoms);
      return false;
    }
    return true;
  }

  TORCHFF_DEVICE bool in_range(const Indices& indices, int64_t index, int64_t row) const {
    if (uint64_t(index) < uint64_t(indices.limit)) return true;
    fail(Problem::kIndex, indices.name, indices.limit, index, row);
    return false;
  }

  template <class T>
  TORCHFF_DEVICE void fail_box(const T* v) const {
    fail(Problem::kBox, nullptr, v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], v[8]);
  }

  // A box that is refused gives way to the unit cube, so that later kernels have numbers to work
  // on.
  template <class T>
  TORCHFF_DEVICE Mat3<double> checked_box(const T* values, int axes = kAllAxes) const {
    const Mat3<double> box = load_box(values, axes);
    if (!values || is_regular<T>(box, axes)) return box;
    fail_box(values);
    return Mat3<double>::identity();
  }

 private:
  template <class T>
  static TORCHFF_DEVICE void put(Fault::Value& slot, T value) {
    if constexpr (std::is_floating_point_v<T>) {
      slot.real = value;
    } else {
      slot.integer = int64_t(value);
    }
  }
};

// One operator's work on the device. It begins by raising any fault that has arrived.
class Work : public Stream {
 public:
  explicit Work(const Call& call)
      : Stream(first_of_one_device(call)), mailbox_(shared_mailbox(call.first())) {
    if (mailbox_->problem != Problem::kNone && !capturing()) raise_any_fault();
  }

  Mailbox& mailbox() const { return *mailbox_; }

  // It waits first, so that kernels already queued cannot report the same bad input again.
  void raise_any_fault() const {
    wait();
    const Problem problem = mailbox_->problem;
    if (problem == Problem::kNone) return;
    const Fault fault = mailbox_->fault;
    mailbox_->problem = Problem::kNone;
    fault.raise(problem);
  }

  // A kernel can clear the flag itself, which saves a launch, if one block covers the systems.
  Status new_status(const Batch& batch) {
    return {batch.systems <= kBlockSize ? allocate<int>(1) : zeros<int>(1), mailbox_};
  }

 private:
  Mailbox* const mailbox_;

  static Mailbox* shared_mailbox(const Tensor& like) {
    static Mailbox* const kShared = [&] {
      StableIValue stack[] = {torch::stable::detail::from(empty_beside<uint8_t>(like, {0}))};
      TORCH_ERROR_CODE_CHECK(
          torch_call_dispatcher("torchff::_device_mailbox", "", stack, TORCH_ABI_VERSION));
      return reinterpret_cast<Mailbox*>(torch::stable::detail::to<int64_t>(stack[0]));
    }();
    return kShared;
  }

  // The dispatcher comes here if any one tensor is on a GPU.
  static const Tensor& first_of_one_device(const Call& call) {
    const int expected = call.first().get_device_index();
    for (int i = 1; i < call.size(); ++i) {
      const std::optional<Tensor>& tensor = call.optional_tensor(call.name(i));
      if (!tensor || tensor->get_device_index() == expected) continue;
      refuse(call.name(i), " must be on ", device_name(call.first()), ", like ", call.name(0),
             ", got ", device_name(*tensor));
    }
    return call.first();
  }
};

}  // namespace torchff::TORCHFF_ISA
