#include "common/cpu/mesh.h"
#include "pme/coulomb_sum.h"
#include "pme/pme_operators.h"

namespace torchff::TORCHFF_ISA {

void register_cpu_kernels(Library& library) {
  implement(library, kPme, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    const CoulombSum<T> sum(finite_number(call, "coulomb_constant"),
                            positive_finite_number(call, "alpha"));
    on_mesh<T>(call, results, sum, "charges");
  });
}

}  // namespace torchff::TORCHFF_ISA
