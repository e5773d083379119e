// The number that a user's formula is given: a value of type N, with its derivatives for K inputs.
//
// N is a scalar, a pack, or a dual number of either, and the last gives second derivatives. Plain
// numbers convert to this one, so that `2 * r` and `max(r, 0.1)` mean what they say.
#pragma once

#include "common/kit/functions.h"
#include "common/kit/tangents.h"

namespace torchff::TORCHFF_ISA::kit {

template <class N, int K>
struct Number;

// The result of a comparison, which may differ from lane to lane.
template <class N, int K>
struct Condition {
  using X = Number<N, K>;
  using Lanes = decltype(std::declval<N>() < std::declval<N>());

  Lanes lanes;

  TORCHFF_INLINE explicit operator bool() const {
    static_assert(K < 0,
                  "a formula runs on many rows at once, so it cannot branch on a number: write "
                  "select(r < x, a, b) in place of `if` or `?:`");
    return false;
  }

  friend TORCHFF_INLINE Condition operator!(const Condition& a) {
    return {keep(a.lanes, N(1)) <= N(0)};
  }
  friend TORCHFF_INLINE Condition operator&(const Condition& a, const Condition& b) {
    return {Lanes(a.lanes & b.lanes)};
  }
  friend TORCHFF_INLINE Condition operator|(const Condition& a, const Condition& b) {
    return !((!a) & (!b));
  }
  friend TORCHFF_INLINE Condition operator&&(const Condition& a, const Condition& b) {
    return a & b;
  }
  friend TORCHFF_INLINE Condition operator||(const Condition& a, const Condition& b) {
    return a | b;
  }
  friend TORCHFF_INLINE bool any(const Condition& a) { return any(a.lanes); }

  // Nothing of the other side reaches the result, not even NaN.
  friend TORCHFF_INLINE X select(const Condition& condition, const X& yes, const X& no) {
    return {select(condition.lanes, yes.value, no.value),
            Tangents<N, K>::chosen(condition.lanes, yes.tangents, no.tangents)};
  }
};

template <class N, int K>
struct Number {
  using X = Number;
  using Slopes = Tangents<N, K>;
  using Test = Condition<N, K>;
  template <class C>
  using IfPlain = std::enable_if_t<std::is_arithmetic_v<C>, int>;

  N value;
  Slopes tangents;

  TORCHFF_INLINE Number() : Number(0) {}
  TORCHFF_INLINE Number(const N& value, const Slopes& tangents)
      : value(value), tangents(tangents) {}
  template <class C, IfPlain<C> = 0>
  TORCHFF_INLINE Number(C plain) : value(N(Real<N>(plain))), tangents(Slopes::none()) {}

  static TORCHFF_INLINE X constant(const N& value) { return {value, Slopes::none()}; }
  static TORCHFF_INLINE X input(const N& value, int k) { return {value, Slopes::of_input(k)}; }

  friend TORCHFF_INLINE X operator+(const X& a) { return a; }
  friend TORCHFF_INLINE X operator-(const X& a) { return {-a.value, -a.tangents}; }
  friend TORCHFF_INLINE X operator+(const X& a, const X& b) {
    return {a.value + b.value, a.tangents + b.tangents};
  }
  friend TORCHFF_INLINE X operator-(const X& a, const X& b) { return a + -b; }
  friend TORCHFF_INLINE X operator*(const X& a, const X& b) {
    return {a.value * b.value, a.tangents * b.value + b.tangents * a.value};
  }
  friend TORCHFF_INLINE X operator/(const X& a, const X& b) {
    // A divisor that depends on the coordinate is rounded already, so one division will do.
    const N inverse = N(1) / b.value;
    const N ratio = b.tangents.has(0) ? a.value * inverse : quotient(a.value, b.value);
    return {ratio, (a.tangents + b.tangents * -ratio) * inverse};
  }
  TORCHFF_INLINE X& operator+=(const X& other) { return *this = *this + other; }
  TORCHFF_INLINE X& operator-=(const X& other) { return *this = *this - other; }
  TORCHFF_INLINE X& operator*=(const X& other) { return *this = *this * other; }
  TORCHFF_INLINE X& operator/=(const X& other) { return *this = *this / other; }

  friend TORCHFF_INLINE Vec3<X> operator*(const X& scale, const Vec3<X>& v) { return v * scale; }
  friend TORCHFF_INLINE Vec3<X> operator/(const Vec3<X>& v, const X& x) { return v * (1 / x); }

  friend TORCHFF_INLINE Test operator<(const X& a, const X& b) { return {a.value < b.value}; }
  friend TORCHFF_INLINE Test operator<=(const X& a, const X& b) { return {a.value <= b.value}; }
  friend TORCHFF_INLINE Test operator>(const X& a, const X& b) { return b < a; }
  friend TORCHFF_INLINE Test operator>=(const X& a, const X& b) { return b <= a; }
  friend TORCHFF_INLINE Test operator==(const X& a, const X& b) { return (a <= b) & (b <= a); }
  friend TORCHFF_INLINE Test operator!=(const X& a, const X& b) { return !(a == b); }

  // `no` where x is zero.
  friend TORCHFF_INLINE X select(const X& x, const X& yes, const X& no) {
    return select(x == 0, no, yes);
  }
  friend TORCHFF_INLINE X min(const X& a, const X& b) { return select(b < a, b, a); }
  friend TORCHFF_INLINE X max(const X& a, const X& b) { return select(b > a, b, a); }
  friend TORCHFF_INLINE X abs(const X& x) { return select(x < 0, -x, x); }
  friend TORCHFF_INLINE X step(const X& x) { return select(x < 0, 0, 1); }
  friend TORCHFF_INLINE X delta(const X& x) { return select(x == 0, 1, 0); }
  friend TORCHFF_INLINE X floor(const X& x) { return constant(N(floor(value_of(x.value)))); }
  friend TORCHFF_INLINE X ceil(const X& x) { return -floor(-x); }
  friend TORCHFF_INLINE X rint(const X& x) { return constant(rint(x.value)); }

  // Its infinite slope at zero is given as zero.
  friend TORCHFF_INLINE X sqrt(const X& x) {
    const N root = sqrt(x.value);
    return {root, x.tangents * select(root <= N(0), N(0), N(0.5) / root)};
  }
  friend TORCHFF_INLINE X inverse_sqrt(const X& x) {
    const N inverse = inverse_sqrt(x.value);
    return {inverse, x.tangents * (N(-0.5) * square(inverse) * inverse)};
  }
  friend TORCHFF_INLINE X exp(const X& x) {
    const N rise = exp(x.value);
    return {rise, x.tangents * rise};
  }
  friend TORCHFF_INLINE X log(const X& x) { return x.through<Log>(); }
  friend TORCHFF_INLINE X sinh(const X& x) { return x.through<Sinh>(); }
  friend TORCHFF_INLINE X cosh(const X& x) { return x.through<Cosh>(); }
  friend TORCHFF_INLINE X tanh(const X& x) { return x.through<Tanh>(); }
  friend TORCHFF_INLINE X erf(const X& x) { return x.through<Erf>(); }
  friend TORCHFF_INLINE X erfc(const X& x) { return x.through<Erfc>(); }

  friend TORCHFF_INLINE void sin_cos(const X& x, X& sine, X& cosine) {
    N s, c;
    sin_cos(x.value, s, c);
    const Slopes given = x.tangents;  // x may be one of the results
    sine = {s, given * c}, cosine = {c, given * -s};
  }
  friend TORCHFF_INLINE X sin(const X& x) {
    X sine, cosine;
    return sin_cos(x, sine, cosine), sine;
  }
  friend TORCHFF_INLINE X cos(const X& x) {
    X sine, cosine;
    return sin_cos(x, sine, cosine), cosine;
  }
  friend TORCHFF_INLINE X tan(const X& x) {
    X sine, cosine;
    return sin_cos(x, sine, cosine), sine / cosine;
  }
  friend TORCHFF_INLINE X atan2(const X& y, const X& x) {
    const N inverse = inverse_or_zero(square(x.value) + square(y.value));
    return {atan2(y.value, x.value),
            y.tangents * (x.value * inverse) + x.tangents * (-y.value * inverse)};
  }
  friend TORCHFF_INLINE X atan(const X& x) { return atan2(x, X(1)); }
  friend TORCHFF_INLINE X asin(const X& x) { return atan2(x, sqrt((1 - x) * (1 + x))); }
  friend TORCHFF_INLINE X acos(const X& x) { return atan2(sqrt((1 - x) * (1 + x)), x); }

  friend TORCHFF_INLINE X pow(const X& x, const X& y) {
    const N result = power(x.value, y.value);
    return {result, x.tangents * power_by_base(x.value, y.value) +
                        y.tangents * power_by_exponent(x.value, result)};
  }
  template <class C, IfPlain<C> = 0>
  friend TORCHFF_INLINE X pow(const X& x, C exponent) {
    const double size = exponent < 0 ? -double(exponent) : double(exponent);
    if (!(size <= kHighestWholePower && size == int(size))) return pow(x, X(exponent));
    const int n = int(size);
    if (n == 0) return 1;
    const X base = exponent < 0 ? 1 / x : x;
    const N lower = whole_power(base.value, n - 1);
    return {lower * base.value, base.tangents * (N(Real<N>(n)) * lower)};
  }

 private:
  template <class Rule>
  TORCHFF_INLINE X through() const {
    return {at<Rule>(value), tangents * Rule::slope(value)};
  }
};

// For a formula with derivatives of its own: `polar` does more for a dual number than it could
// here.
template <class N>
TORCHFF_INLINE Polar<Number<N, 0>> polar(const Vec3<Number<N, 0>>& v) {
  using X = Number<N, 0>;
  const auto [length, way] = TORCHFF_ISA::polar(Vec3<N>{v.x.value, v.y.value, v.z.value});
  return {X::constant(length), {X::constant(way.x), X::constant(way.y), X::constant(way.z)}};
}

}  // namespace torchff::TORCHFF_ISA::kit

namespace torchff::TORCHFF_ISA {

template <class N, int K>
struct RealOf<kit::Number<N, K>> : RealOf<N> {};

}  // namespace torchff::TORCHFF_ISA
