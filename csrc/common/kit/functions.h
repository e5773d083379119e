// The functions that users' formulas have beyond number.h, for plain and dual numbers alike.
// Each is a rule: a value for a scalar or a pack, and a slope for any number.
#pragma once

#include "common/dual.h"

namespace torchff::TORCHFF_ISA {

// Those of packs are in pack_functions.h.
using std::cosh;
using std::erf;
using std::erfc;
using std::floor;
using std::pow;
using std::sinh;
using std::tanh;

template <class T>
TORCHFF_INLINE IfScalar<T> full_log(T x) {
  return log(x);
}

namespace kit {

template <class Rule, class P>
TORCHFF_INLINE P at(const P& x) {
  return Rule::value(x);
}
template <class Rule, class P>
TORCHFF_INLINE Dual<P> at(const Dual<P>& x) {
  return {Rule::value(x.value), x.tangent * Rule::slope(x.value)};
}

template <class N>
TORCHFF_INLINE N erf_slope(const N& x) {
  return N(Real<N>(kTwoOverRootPi)) * exp(-x * x);
}

// 1 − tanh² would cancel in the tails.
template <class N>
TORCHFF_INLINE N tanh_slope(const N& x) {
  const N decay = square(exp(-abs(x)));
  return N(4) * decay / square(N(1) + decay);
}

#define TORCHFF_RULE(Name, function, derivative) \
  struct Name {                                  \
    template <class P>                           \
    static TORCHFF_INLINE P value(const P& x) {  \
      return function(x);                        \
    }                                            \
    template <class N>                           \
    static TORCHFF_INLINE N slope(const N& x) {  \
      return derivative;                         \
    }                                            \
  }
struct Cosh;
TORCHFF_RULE(Log, full_log, N(1) / x);
TORCHFF_RULE(Sinh, sinh, at<Cosh>(x));
TORCHFF_RULE(Cosh, cosh, at<Sinh>(x));
TORCHFF_RULE(Tanh, tanh, tanh_slope(x));
TORCHFF_RULE(Erf, erf, erf_slope(x));
TORCHFF_RULE(Erfc, erfc, -erf_slope(x));
#undef TORCHFF_RULE

// Correctly rounded, which a dual number's own division is not. `floor(a / b)` would show it.
template <class P>
TORCHFF_INLINE P quotient(const P& a, const P& b) {
  return a / b;
}
template <class P>
TORCHFF_INLINE Dual<P> quotient(const Dual<P>& a, const Dual<P>& b) {
  return {a.value / b.value, (a / b).tangent};
}

// xⁿ for 0 ≤ n < 128. With a constant n, only the multiplications are left.
template <class N>
TORCHFF_INLINE N whole_power(const N& x, int n) {
  N power = x, product = x;
  bool started = n & 1;
  const auto take = [&](int bit) TORCHFF_LAMBDA {
    power = power * power;
    if (n & bit) product = started ? product * power : power, started = true;
  };
  take(2), take(4), take(8), take(16), take(32), take(64);
  return started ? product : N(1);
}
inline constexpr int kHighestWholePower = 127;

template <class P>
TORCHFF_INLINE P power(const P& x, const P& y) {
  return pow(x, y);
}
template <class P>
TORCHFF_INLINE Dual<P> power(const Dual<P>& x, const Dual<P>& y);

// Where it is infinite at zero it is given as zero, like the square root's.
template <class N>
TORCHFF_INLINE N power_by_base(const N& x, const N& y) {
  return select((abs(x) <= N(0)) & (y < N(1)), N(0), y * power(x, y - N(1)));
}
template <class N>
TORCHFF_INLINE N power_by_exponent(const N& x, const N& value) {
  return select(abs(x) <= N(0), N(0), value * at<Log>(x));
}

// A negative base has no derivative for the exponent, which matters only if the exponent moves.
template <class P>
TORCHFF_INLINE Dual<P> power(const Dual<P>& x, const Dual<P>& y) {
  const P value = pow(x.value, y.value);
  const P by_exponent = y.tangent * power_by_exponent(x.value, value);
  return {value, x.tangent * power_by_base(x.value, y.value) +
                     select(abs(y.tangent) <= P(0), P(0), by_exponent)};
}

}  // namespace kit
}  // namespace torchff::TORCHFF_ISA
