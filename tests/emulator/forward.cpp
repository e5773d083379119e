// Linked in place of a module's *_cpu.cpp, so that its CUDA kernels serve CPU tensors.

namespace torch::stable::detail {
class StableLibrary;
}

namespace torchff {

using Library = torch::stable::detail::StableLibrary;

namespace cuda {
void register_kernels(Library& library);
}
namespace baseline {
void register_kernels(Library& library) { cuda::register_kernels(library); }
}  // namespace baseline
namespace avx2 {
void register_kernels(Library& library) { cuda::register_kernels(library); }
}  // namespace avx2
namespace avx512 {
void register_kernels(Library& library) { cuda::register_kernels(library); }
}  // namespace avx512

}  // namespace torchff
