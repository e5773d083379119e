// `which` picks a function, in the order of test_functions.py. The others may be NaN meanwhile.
#define CASE(index, ...) result = select(which == index, __VA_ARGS__, result)

template <class N>
TORCHFF_INLINE N energy(N, N which, N x, N y) {
  N result = 0;
  CASE(0, sqrt(x));
  CASE(1, exp(x));
  CASE(2, log(x));
  CASE(3, sin(x));
  CASE(4, cos(x));
  CASE(5, tan(x));
  CASE(6, asin(x));
  CASE(7, acos(x));
  CASE(8, atan(x));
  CASE(9, sinh(x));
  CASE(10, cosh(x));
  CASE(11, tanh(x));
  CASE(12, erf(x));
  CASE(13, erfc(x));
  CASE(14, abs(x));
  CASE(15, floor(x / y));
  CASE(16, ceil(x));
  CASE(17, atan2(x, y));
  CASE(18, pow(x, y));
  CASE(19, pow(x, 7) + pow(x, 0));
  CASE(20, pow(x, -2.0));
  CASE(21, pow(x, 1.5));
  CASE(22, min(x, y) + 2 * max(x, 0.5));
  CASE(23, step(x) + 2 * delta(x) + select(x, 4, y));
  CASE(24, select((x < -1 || x >= 1) && x != y, 1 / x, y / 0.3));
  return result;
}
