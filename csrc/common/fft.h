// Three-dimensional real FFTs, unnormalised, by torch's own for the tensor's device.
#pragma once

#include "common/call.h"

namespace torchff::TORCHFF_ISA {

template <class Last>
Tensor call_fft(const char* name, const Tensor& input, Last last) {
  using torch::stable::detail::from;
  StableIValue stack[] = {from(input), from(std::vector<int64_t>{0, 1, 2}), from(int64_t(0)),
                          from(last)};
  TORCH_ERROR_CODE_CHECK(torch_call_dispatcher(name, "", stack, TORCH_ABI_VERSION));
  const Tensor output = torch::stable::detail::to<Tensor>(stack[0]);
  return output.is_contiguous() ? output : torch::stable::contiguous(output);
}

inline Tensor forward_fft(const Tensor& grid) { return call_fft("aten::_fft_r2c", grid, true); }

inline Tensor inverse_fft(const Tensor& spectrum, int64_t last_size) {
  return call_fft("aten::_fft_c2r", spectrum, last_size);
}

}  // namespace torchff::TORCHFF_ISA
