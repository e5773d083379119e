#include "common/direct.h"

#include <map>

namespace torchff {

static std::map<std::string, DirectKernel>& direct_kernels() {
  static std::map<std::string, DirectKernel> kernels;
  return kernels;
}

static const DirectKernel* find_kernel(const char* name) {
  const auto found = direct_kernels().find(name);
  return found == direct_kernels().end() ? nullptr : &found->second;
}

void define_direct(const Operator& op) {
  static Library schemas(Library::Kind::FRAGMENT, kDirectLibrary, nullptr, __FILE__, __LINE__);
  define(schemas, op);
}

void announce_direct(const char* name) {
  // A call with no tensor has no device, and gets the kernel of this key.
  static Library kernels(Library::Kind::IMPL, kDirectLibrary, "CompositeExplicitAutograd", __FILE__,
                         __LINE__);
  define_direct({name, "", "int"});
  register_boxed(kernels, name, [](StableIValue* stack, uint64_t, uint64_t) {
    stack[0] = torch::stable::detail::from(reinterpret_cast<int64_t>(FindKernel(find_kernel)));
  });
}

void offer_direct(const char* name, DirectKernel kernel) {
  direct_kernels().try_emplace(name, std::move(kernel));
}

}  // namespace torchff
