// Dual<N>: a number and its derivative along one direction.
//
// A formula that gives gradients gives Hessian-vector products when it is run on these. Drivers are
// written for a scalar type S, plain or dual, and see a number as one or two parts.
#pragma once

#include "common/vec3.h"

namespace torchff::TORCHFF_ISA {

template <class N>
struct Dual {
  N value, tangent;

  Dual() = default;
  TORCHFF_INLINE Dual(const N& value, const N& tangent) : value(value), tangent(tangent) {}
  // Minus zero, since the compiler may drop an addition of that, but not of plus zero.
  template <class C, class = std::enable_if_t<std::is_arithmetic_v<C> || std::is_same_v<C, N>>>
  TORCHFF_INLINE Dual(const C& constant) : value(N(constant)), tangent(N(-0.0)) {}
  template <class M>
  TORCHFF_INLINE explicit Dual(const Dual<M>& other)
      : value(N(other.value)), tangent(N(other.tangent)) {}

  friend TORCHFF_INLINE Dual operator-(const Dual& a) { return {-a.value, -a.tangent}; }
  friend TORCHFF_INLINE Dual operator+(const Dual& a, const Dual& b) {
    return {a.value + b.value, a.tangent + b.tangent};
  }
  friend TORCHFF_INLINE Dual operator-(const Dual& a, const Dual& b) {
    return {a.value - b.value, a.tangent - b.tangent};
  }
  friend TORCHFF_INLINE Dual operator*(const Dual& a, const Dual& b) {
    return {a.value * b.value, a.tangent * b.value + a.value * b.tangent};
  }
  friend TORCHFF_INLINE Dual operator/(const Dual& a, const Dual& b) {
    const N inverse = N(1) / b.value, ratio = a.value * inverse;
    return {ratio, (a.tangent - ratio * b.tangent) * inverse};
  }
  TORCHFF_INLINE Dual& operator+=(const Dual& other) { return *this = *this + other; }

  friend TORCHFF_INLINE auto operator<(const Dual& a, const Dual& b) { return a.value < b.value; }
  friend TORCHFF_INLINE auto operator<=(const Dual& a, const Dual& b) { return a.value <= b.value; }
  friend TORCHFF_INLINE auto operator>(const Dual& a, const Dual& b) { return a.value > b.value; }

  template <class M>
  friend TORCHFF_INLINE Dual select(const M& mask, const Dual& yes, const Dual& no) {
    return {select(mask, yes.value, no.value), select(mask, yes.tangent, no.tangent)};
  }
  friend TORCHFF_INLINE Dual abs(const Dual& x) { return select(x.value < N(0), -x, x); }
  friend TORCHFF_INLINE Dual rint(const Dual& x) { return rint(x.value); }
  // Its infinite slope at zero is given as zero.
  friend TORCHFF_INLINE Dual sqrt(const Dual& x) {
    const N root = sqrt(x.value);
    return {root, x.tangent * inverse_or_zero(root + root)};
  }
  friend TORCHFF_INLINE Dual inverse_sqrt(const Dual& x) {
    const N inverse = inverse_sqrt(x.value);
    return {inverse, x.tangent * square(inverse) * inverse * N(-0.5)};
  }
  friend TORCHFF_INLINE Dual exp(const Dual& x) {
    const N power = exp(x.value);
    return {power, x.tangent * power};
  }
  friend TORCHFF_INLINE Dual log(const Dual& x) { return {log(x.value), x.tangent / x.value}; }
  friend TORCHFF_INLINE void sin_cos(const Dual& x, Dual& sine, Dual& cosine) {
    N s, c;
    sin_cos(x.value, s, c);
    sine = {s, x.tangent * c}, cosine = {c, -x.tangent * s};
  }
  friend TORCHFF_INLINE Dual atan2(const Dual& y, const Dual& x) {
    return {atan2(y.value, x.value), (x.value * y.tangent - y.value * x.tangent) *
                                         inverse_or_zero(square(x.value) + square(y.value))};
  }

  // Where N is a pack.
  TORCHFF_INLINE auto operator[](int lane) const {
    return Dual<Real<N>>(value[lane], tangent[lane]);
  }
  friend TORCHFF_INLINE Dual<Real<N>> sum(const Dual& x) { return {sum(x.value), sum(x.tangent)}; }
  template <int kLanes>
  TORCHFF_INLINE auto part(int index) const {
    const auto lanes = value.template part<kLanes>(index);
    return Dual<std::remove_const_t<decltype(lanes)>>(lanes, tangent.template part<kLanes>(index));
  }
  template <class M>
  TORCHFF_INLINE void set_part(int index, const Dual<M>& lanes) {
    value.set_part(index, lanes.value), tangent.set_part(index, lanes.tangent);
  }
};

template <class N>
struct RealOf<Dual<N>> : RealOf<N> {};

template <class S>
inline constexpr int kParts = 1;
template <class N>
inline constexpr int kParts<Dual<N>> = 2;
template <class S>
inline constexpr bool kIsDual = kParts<S> == 2;

// N, as a dual number if S is one.
template <class S, class N>
using Like = std::conditional_t<kIsDual<S>, Dual<N>, N>;

// Part 0 is the value, and part 1 the tangent.
template <class N>
TORCHFF_INLINE N part_of(const N& x, int) {
  return x;
}
template <class N>
TORCHFF_INLINE N part_of(const Dual<N>& x, int part) {
  return part ? x.tangent : x.value;
}
template <class N>
TORCHFF_INLINE Vec3<N> part_of(const Vec3<Dual<N>>& v, int part) {
  return {part_of(v.x, part), part_of(v.y, part), part_of(v.z, part)};
}
template <class N>
TORCHFF_INLINE Mat3<N> part_of(const Mat3<Dual<N>>& m, int part) {
  return {{part_of(m[0], part), part_of(m[1], part), part_of(m[2], part)}};
}

template <class X>
TORCHFF_INLINE auto value_of(const X& x) {
  return part_of(x, 0);
}

// What a call returns of a number: a plain one itself, and a dual one's tangent.
template <class X>
TORCHFF_INLINE auto result_of(const X& x) {
  return part_of(x, 1);
}

template <class N>
TORCHFF_INLINE Dual<N> joined(const N& value, const N& tangent) {
  return {value, tangent};
}
template <class N>
TORCHFF_INLINE Vec3<Dual<N>> joined(const Vec3<N>& value, const Vec3<N>& tangent) {
  return {{value.x, tangent.x}, {value.y, tangent.y}, {value.z, tangent.z}};
}
template <class N>
TORCHFF_INLINE Mat3<Dual<N>> joined(const Mat3<N>& value, const Mat3<N>& tangent) {
  return {
      {joined(value[0], tangent[0]), joined(value[1], tangent[1]), joined(value[2], tangent[2])}};
}

// A number, vector or matrix like S, from `get(part)`.
template <class S, class Get>
TORCHFF_INLINE auto from_parts(const Get& get) {
  if constexpr (kIsDual<S>) {
    return joined(get(0), get(1));
  } else {
    return get(0);
  }
}

// Null stays null.
template <class T>
TORCHFF_INLINE T* advanced(T* array, int64_t index) {
  return array ? array + index : nullptr;
}

// An array of S, with each part in an array of its own.
template <class S, class Element = const Real<S>>
struct Reals {
  Element* parts[kParts<S>];

  TORCHFF_INLINE S operator[](int64_t index) const {
    return from_parts<S>([&](int part) { return parts[part][index]; });
  }
  TORCHFF_INLINE void set(int64_t index, const S& x) const {
    for (int part = 0; part < kParts<S>; ++part) parts[part][index] = part_of(x, part);
  }
  template <class To>
  TORCHFF_INLINE Vec3<Like<S, To>> row(int64_t index) const {
    return from_parts<S>([&](int part) { return Vec3<To>::load(parts[part] + 3 * index); });
  }

  TORCHFF_INLINE Reals from(int64_t index) const {
    Reals rest = *this;
    for (int part = 0; part < kParts<S>; ++part) rest.parts[part] = advanced(parts[part], index);
    return rest;
  }

  // This array as a box, whose checked value is given. It may be absent.
  TORCHFF_INLINE Mat3<Like<S, double>> box_with(const Mat3<double>& value) const {
    return from_parts<S>(
        [&](int part) { return part && parts[part] ? Mat3<double>::load(parts[part]) : value; });
  }
};

template <class N>
struct Polar {
  N length;
  Vec3<N> direction;
};

// A zero vector has no direction. But a dual one is about to point along its tangent, and that
// gives energies like length² their second derivatives.
template <class N>
TORCHFF_INLINE Polar<N> polar(const Vec3<N>& v) {
  const N length = norm(v);
  const Polar<N> regular{length, v * inverse_or_zero(length)};
  if constexpr (kIsDual<N>) {
    const auto zero = length <= N(0);
    const auto rate = polar(result_of(v));
    return {select(zero, N(length.value, rate.length), length),
            select(zero, rate.direction.template as<N>(), regular.direction)};
  }
  return regular;
}

}  // namespace torchff::TORCHFF_ISA
