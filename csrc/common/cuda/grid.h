// Three-dimensional real FFTs, unnormalised, by torch's own, which are cuFFT's.
#pragma once

#include "common/call.h"
#include "common/dual.h"

namespace torchff::TORCHFF_ISA {

// The first axis is for the systems. Without it, torch splits a CUDA transform into two plans.
template <class Last>
Tensor call_fft(const char* name, const Tensor& input, Last last) {
  using torch::stable::detail::from;
  StableIValue stack[] = {from(input), from(std::vector<int64_t>{1, 2, 3}), from(int64_t(0)),
                          from(last)};
  TORCH_ERROR_CODE_CHECK(torch_call_dispatcher(name, "", stack, TORCH_ABI_VERSION));
  const Tensor output = torch::stable::detail::to<Tensor>(stack[0]);
  return output.is_contiguous() ? output : torch::stable::contiguous(output);
}

// A mesh of S for each system, with a tensor for each part. It begins uninitialised.
template <class S>
class Grid {
 public:
  Grid(const Tensor& like, const Vec3<int64_t>& mesh, int64_t systems = 1) : last_size_(mesh.z) {
    for (int part = 0; part < kParts<S>; ++part)
      parts_.push_back(empty_beside<Real<S>>(like, {systems, mesh.x, mesh.y, mesh.z}));
  }

  // In a spectrum, real and imaginary numbers alternate.
  Reals<S, Real<S>> values() const {
    Reals<S, Real<S>> values;
    for (int part = 0; part < kParts<S>; ++part)
      values.parts[part] = data_of<Real<S>>(parts_[part]);
    return values;
  }

  void to_spectrum() {
    for (Tensor& part : parts_) part = call_fft("aten::_fft_r2c", part, true);
  }
  void from_spectrum() {
    for (Tensor& part : parts_) part = call_fft("aten::_fft_c2r", part, last_size_);
  }

 private:
  int64_t last_size_;
  std::vector<Tensor> parts_;
};

}  // namespace torchff::TORCHFF_ISA
