#include "common/kit/number.h"

using namespace torchff::baseline;

#include "functions.h"

// From which, x and y: the value, its two derivatives, and theirs along (1, 1).
extern "C" void orders(double* values) {
  using X = kit::Number<Dual<double>, 2>;
  const X x = X::input({values[1], 1}, 0), y = X::input({values[2], 1}, 1);
  const X result = energy<X>(0, values[0], x, y);
  values[0] = result.value.value;
  for (int k = 0; k < 2; ++k)
    values[1 + k] = result.tangents[k].value, values[3 + k] = result.tangents[k].tangent;
}
