#include "common/cuda/faults.h"
#include "device/device_operators.h"

namespace torchff::TORCHFF_ISA {

// Never freed, since a captured graph may write to it until the process ends.
static Mailbox* new_mailbox() {
  void* memory = nullptr;
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  check_cuda(cudaThreadExchangeStreamCaptureMode(&mode));
  const cudaError_t error =
      cudaHostAlloc(&memory, sizeof(Mailbox), cudaHostAllocPortable | cudaHostAllocMapped);
  check_cuda(cudaThreadExchangeStreamCaptureMode(&mode));
  check_cuda(error);
  return new (memory) Mailbox{};
}

void register_kernels(Library& library) {
  implement_boxed(library, kMailbox, [](const Call&, StableIValue* stack) {
    static Mailbox* const kOnly = new_mailbox();
    stack[0] = torch::stable::detail::from(reinterpret_cast<int64_t>(kOnly));
  });
  implement(library, kCheckDevice, [](const Call& call) {
    Work(call).raise_any_fault();
    return std::vector<Tensor>();
  });
}

}  // namespace torchff::TORCHFF_ISA
