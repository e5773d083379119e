// The number interface that formulas are written against, and its form for float and double.
//
// A number type N has arithmetic, comparisons that give a mask, and the functions below. It is
// made from its scalar type, Real<N>. Formulas never branch on a number: they select.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#if defined(__FAST_MATH__) || __FINITE_MATH_ONLY__
#error "torchff's masks and checks rely on NaN: compile without -ffast-math and -Ofast"
#endif

// All code lives in a namespace named after the instruction set that it is compiled for, so that
// the linker cannot hand one set's copy of an inline function to another's callers.
#ifndef TORCHFF_ISA
#define TORCHFF_ISA baseline
#endif

#ifdef __CUDACC__
#define TORCHFF_SHARED __host__ __device__
#define TORCHFF_UNROLL _Pragma("unroll")
#define TORCHFF_KEEP_LOOP
#else
#define TORCHFF_SHARED
#define TORCHFF_UNROLL _Pragma("GCC unroll 16")
#define TORCHFF_KEEP_LOOP _Pragma("GCC unroll 1")
#endif
#define TORCHFF_LAMBDA __attribute__((always_inline))
#define TORCHFF_INLINE TORCHFF_SHARED inline __attribute__((always_inline))

// For host code that many kernels call. Copies of it would cost the build much, and gain nothing.
#if defined(__clang__)
#define TORCHFF_OUTLINE inline __attribute__((noinline))
#else
#define TORCHFF_OUTLINE inline __attribute__((noinline, noclone))
#endif

namespace torchff::TORCHFF_ISA {

inline constexpr double kPi = 3.14159265358979323846;
inline constexpr double kTwoOverRootPi = 1.12837916709551257390;
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <class N>
struct RealOf {
  using type = N;
};
template <class N>
using Real = typename RealOf<N>::type;

template <class N>
inline constexpr bool kIsSingle = std::is_same_v<Real<N>, float>;

template <class T>
using IfScalar = std::enable_if_t<std::is_floating_point_v<T>, T>;

using std::abs;
using std::atan2;
using std::cos;
using std::exp;
using std::log;
using std::rint;
using std::sin;
using std::sqrt;

template <class T>
TORCHFF_INLINE IfScalar<T> select(bool mask, T yes, T no) {
  return mask ? yes : no;
}

template <class T>
TORCHFF_INLINE IfScalar<T> inverse_sqrt(T x) {
#if defined(__CUDA_ARCH__)
  return rsqrt(x);
#else
  return T(1) / sqrt(x);
#endif
}

template <class T>
TORCHFF_INLINE void sin_cos(T x, T& sine, IfScalar<T>& cosine) {
  sine = sin(x);
  cosine = cos(x);
}

TORCHFF_INLINE bool any(bool mask) { return mask; }

// Zero where the mask is off, even if the value there is NaN.
template <class M, class N>
TORCHFF_INLINE N keep(const M& mask, const N& value) {
  return select(mask, value, N(0));
}

// 1/x, but zero at zero, where a direction is undefined and the force is taken to vanish.
template <class N>
TORCHFF_INLINE N inverse_or_zero(const N& x) {
  return keep(x > N(0), N(1) / x);
}

template <class N>
TORCHFF_INLINE N square(const N& x) {
  return x * x;
}

}  // namespace torchff::TORCHFF_ISA
