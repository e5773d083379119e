// Pack<T, L>: a number type with L lanes, on the compiler's vector extensions.
//
// A pack wider than the processor's registers spans several, and each operation runs on all of
// them before the next begins. That keeps independent chains of arithmetic in flight.
#pragma once

#include <algorithm>
#include <cstring>
#include <utility>

#include "common/number.h"

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace torchff::TORCHFF_ISA {

#if defined(__AVX512F__)
inline constexpr int kRegisterBytes = 64;
#elif defined(__AVX2__)
inline constexpr int kRegisterBytes = 32;
#else
inline constexpr int kRegisterBytes = 16;
#endif

template <class T>
inline constexpr int kNativeLanes = kRegisterBytes / sizeof(T);

template <class T, int kLanes>
struct VectorOf {
  typedef T type __attribute__((vector_size(sizeof(T) * kLanes)));
};
template <class T, int kLanes>
using Vector = typename VectorOf<T, kLanes>::type;

template <class To, class From>
TORCHFF_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  std::memcpy(&to, &from, sizeof(To));
  return to;
}

// A statement for each register `r`. GCC would unroll a loop only after inlining it everywhere, and
// until then keep every pack in memory, which makes it far slower to compile.
#define TORCHFF_REGISTER(index, ...)  \
  if constexpr (index < kRegisters) { \
    constexpr int r = index;          \
    __VA_ARGS__;                      \
  }
#define TORCHFF_FOUR_REGISTERS(first, ...) \
  TORCHFF_REGISTER(first, __VA_ARGS__)     \
  TORCHFF_REGISTER(first + 1, __VA_ARGS__) \
  TORCHFF_REGISTER(first + 2, __VA_ARGS__) \
  TORCHFF_REGISTER(first + 3, __VA_ARGS__)
#define TORCHFF_EACH_REGISTER(...)       \
  TORCHFF_FOUR_REGISTERS(0, __VA_ARGS__) \
  TORCHFF_FOUR_REGISTERS(4, __VA_ARGS__) \
  static_assert(kRegisters <= 8)

template <class T, int L>
struct Mask {
  static constexpr int kWidth = std::min(L, kNativeLanes<T>), kRegisters = L / kWidth;
  using Register = decltype(Vector<T, kWidth>() < Vector<T, kWidth>());

  Register v[kRegisters];

  friend TORCHFF_INLINE Mask operator&(Mask a, const Mask& b) {
    TORCHFF_EACH_REGISTER(a.v[r] &= b.v[r]);
    return a;
  }

  // Bit n is lane n.
  TORCHFF_INLINE uint64_t bits() const {
    uint64_t all = 0;
    TORCHFF_EACH_REGISTER(all |= uint64_t(register_bits(v[r])) << (r * kWidth));
    return all;
  }
  friend TORCHFF_INLINE bool any(const Mask& mask) { return mask.bits() != 0; }

 private:
  static TORCHFF_INLINE unsigned register_bits(const Register& x) {
#if defined(__AVX512F__)
    if constexpr (sizeof x == 64 && kIsSingle<T>) return _mm512_movepi32_mask(__m512i(x));
    if constexpr (sizeof x == 64 && !kIsSingle<T>) return _mm512_movepi64_mask(__m512i(x));
#endif
#if defined(__AVX2__)
    if constexpr (sizeof x == 32 && kIsSingle<T>) return _mm256_movemask_ps(__m256(x));
    if constexpr (sizeof x == 32 && !kIsSingle<T>) return _mm256_movemask_pd(__m256d(x));
#endif
#if defined(__x86_64__)
    if constexpr (sizeof x == 16 && kIsSingle<T>) return _mm_movemask_ps(__m128(x));
    if constexpr (sizeof x == 16 && !kIsSingle<T>) return _mm_movemask_pd(__m128d(x));
#endif
    unsigned bits = 0;
    TORCHFF_UNROLL
    for (int lane = 0; lane < kWidth; ++lane) bits |= unsigned(x[lane]) & 1u << lane;
    return bits;
  }
};

template <class T, int L = kNativeLanes<T>>
struct Pack {
  static constexpr int kLanes = L, kWidth = Mask<T, L>::kWidth, kRegisters = L / kWidth;
  using Register = Vector<T, kWidth>;
  using Bits = typename Mask<T, L>::Register;

  Register v[kRegisters];

  Pack() = default;
  TORCHFF_INLINE explicit Pack(T value) { TORCHFF_EACH_REGISTER(v[r] = value - Register{}); }

  static TORCHFF_INLINE Pack load(const T* values) {
    Pack pack;
    TORCHFF_EACH_REGISTER(pack.v[r] = *reinterpret_cast<const Unaligned*>(values + r * kWidth));
    return pack;
  }
  static TORCHFF_INLINE Pack gather(const T* values, const int64_t* offsets) {
    Pack pack{};
    TORCHFF_UNROLL
    for (int lane = 0; lane < kWidth; ++lane) {
      TORCHFF_EACH_REGISTER(pack.v[r][lane] = values[offsets[r * kWidth + lane]]);
    }
    return pack;
  }
  TORCHFF_INLINE void store(T* values) const {
    TORCHFF_EACH_REGISTER(*reinterpret_cast<Unaligned*>(values + r * kWidth) = v[r]);
  }
  TORCHFF_INLINE T operator[](int lane) const { return v[lane / kWidth][lane % kWidth]; }

  // The index-th run of kPart lanes, which must be whole registers.
  template <int kPart>
  TORCHFF_INLINE Pack<T, kPart> part(int index) const {
    Pack<T, kPart> pack;
    constexpr int kRegisters = kPart / kWidth;
    TORCHFF_EACH_REGISTER(pack.v[r] = v[index * kRegisters + r]);
    return pack;
  }
  template <int kPart>
  TORCHFF_INLINE void set_part(int index, const Pack<T, kPart>& pack) {
    constexpr int kRegisters = kPart / kWidth;
    TORCHFF_EACH_REGISTER(v[index * kRegisters + r] = pack.v[r]);
  }

#define TORCHFF_ARITHMETIC(op)                                           \
  friend TORCHFF_INLINE Pack operator op(const Pack& a, const Pack& b) { \
    Pack result;                                                         \
    TORCHFF_EACH_REGISTER(result.v[r] = a.v[r] op b.v[r]);               \
    return result;                                                       \
  }                                                                      \
  TORCHFF_INLINE Pack& operator op## = (const Pack& other) { return *this = *this op other; }
  TORCHFF_ARITHMETIC(+)
  TORCHFF_ARITHMETIC(-)
  TORCHFF_ARITHMETIC(*)
  TORCHFF_ARITHMETIC(/)
#undef TORCHFF_ARITHMETIC

#define TORCHFF_COMPARISON(op)                                                 \
  friend TORCHFF_INLINE Mask<T, L> operator op(const Pack& a, const Pack& b) { \
    Mask<T, L> mask;                                                           \
    TORCHFF_EACH_REGISTER(mask.v[r] = a.v[r] op b.v[r]);                       \
    return mask;                                                               \
  }
  TORCHFF_COMPARISON(<)
  TORCHFF_COMPARISON(<=)
  TORCHFF_COMPARISON(>)
#undef TORCHFF_COMPARISON

  // `(a <= b).bits()`, without AVX-512's round trip through a vector.
  friend TORCHFF_INLINE uint64_t bits_at_most(const Pack& a, const Pack& b) {
#if defined(__AVX512F__)
    if constexpr (sizeof(Pack) == 64 && kIsSingle<T>)
      return _mm512_cmp_ps_mask(a.v[0], b.v[0], _CMP_LE_OQ);
#endif
    return (a <= b).bits();
  }

#define TORCHFF_UNARY(name, expression)                                            \
  friend TORCHFF_INLINE Pack name(const Pack& pack) {                              \
    Pack result;                                                                   \
    TORCHFF_EACH_REGISTER(const Register x = pack.v[r]; result.v[r] = expression); \
    return result;                                                                 \
  }
  TORCHFF_UNARY(operator-, -x)
  TORCHFF_UNARY(abs, Register(Bits(x) & ~Bits(-Register{})))
  TORCHFF_UNARY(sqrt, root(x))
  TORCHFF_UNARY(inverse_sqrt, inverse_root(x))
  TORCHFF_UNARY(rint, nearest_integer(x))
  // Lane 0 with lane 1, 2 with 3, and so on.
  TORCHFF_UNARY(swap_pairs, swapped(x, std::make_index_sequence<kWidth>()))
  // 2^x, for whole x within the exponent's range.
  TORCHFF_UNARY(power_of_two, Register(Bits(x + (kIntegerStep + kExponentBias)) << kFractionBits))
  // The whole part of log₂ x, for a positive, normal x.
  TORCHFF_UNARY(binary_exponent,
                Register(Bits(x) >> kFractionBits | Bits(kIntegerStep - Register{})) -
                    (kIntegerStep + kExponentBias))
#undef TORCHFF_UNARY

  friend TORCHFF_INLINE Pack select(const Mask<T, L>& mask, const Pack& yes, const Pack& no) {
    Pack result;
    if constexpr (sizeof(Register) == 64) {
      TORCHFF_EACH_REGISTER(result.v[r] = mask.v[r] ? yes.v[r] : no.v[r]);
    } else {  // in this form, a zero on either side costs one instruction
      TORCHFF_EACH_REGISTER(
          result.v[r] = Register((mask.v[r] & Bits(yes.v[r])) | (~mask.v[r] & Bits(no.v[r]))));
    }
    return result;
  }

  // Stops the compiler from loading a pack again for each use, which is slow if it is unaligned.
  friend TORCHFF_INLINE Pack in_registers(Pack pack) {
#if defined(__AVX2__)
    TORCHFF_EACH_REGISTER(asm("" : "+v"(pack.v[r])));
#endif
    return pack;
  }

  friend TORCHFF_INLINE T sum(const Pack& pack) {
    Register total = pack.v[0];
    TORCHFF_EACH_REGISTER(if (r > 0) total += pack.v[r]);
    return fold<kWidth>(total);
  }

 private:
  typedef Register Unaligned __attribute__((aligned(sizeof(T))));

  static constexpr int kFractionBits = std::numeric_limits<T>::digits - 1;
  static constexpr T kExponentBias = std::numeric_limits<T>::max_exponent - 1;
  // From here up, consecutive values of T are one apart.
  static constexpr T kIntegerStep = T(int64_t(1) << kFractionBits);

  template <int kCount>
  static TORCHFF_INLINE T fold(const Vector<T, kCount>& x) {
    if constexpr (kCount == 2) {
      return x[0] + x[1];
    } else {
      struct Halves {
        Vector<T, kCount / 2> low, high;
      };
      const Halves halves = bit_cast<Halves>(x);
      return fold<kCount / 2>(halves.low + halves.high);
    }
  }

  template <size_t... kLane>
  static TORCHFF_INLINE Register swapped(const Register& x, std::index_sequence<kLane...>) {
#if defined(__clang__)
    return __builtin_shufflevector(x, x, (kLane ^ 1)...);
#else
    return __builtin_shuffle(x, Bits{(kLane ^ 1)...});
#endif
  }

  static TORCHFF_INLINE Register root(Register x) {
#if defined(__AVX512F__)
    if constexpr (sizeof x == 64 && kIsSingle<T>) return _mm512_maskz_sqrt_ps(0xFFFF, x);
    if constexpr (sizeof x == 64 && !kIsSingle<T>) return _mm512_maskz_sqrt_pd(0xFF, x);
#endif
#if defined(__AVX2__)
    if constexpr (sizeof x == 32 && kIsSingle<T>) return _mm256_sqrt_ps(x);
    if constexpr (sizeof x == 32 && !kIsSingle<T>) return _mm256_sqrt_pd(x);
#endif
#if defined(__x86_64__)
    if constexpr (sizeof x == 16 && kIsSingle<T>) return _mm_sqrt_ps(x);
    if constexpr (sizeof x == 16 && !kIsSingle<T>) return _mm_sqrt_pd(x);
#elif defined(__aarch64__)
    if constexpr (sizeof x == 16 && kIsSingle<T>) return vsqrtq_f32(x);
    if constexpr (sizeof x == 16 && !kIsSingle<T>) return vsqrtq_f64(x);
#endif
    for (int lane = 0; lane < kWidth; ++lane) x[lane] = std::sqrt(x[lane]);
    return x;
  }

  static TORCHFF_INLINE Register inverse_root(const Register& x) {
#if defined(__AVX512F__)
    // The divider is too slow for 16 lanes. One Newton step makes the 14-bit estimate exact.
    if constexpr (sizeof x == 64 && kIsSingle<T>) {
      const Register estimate = _mm512_maskz_rsqrt14_ps(0xFFFF, x);
      return estimate + estimate * T(0.5) * (T(1) - x * estimate * estimate);
    }
#endif
    return T(1) / root(x);
  }

  static TORCHFF_INLINE Register nearest_integer(const Register& x) {
#if defined(__AVX2__)
    constexpr int kNearest = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;
#if defined(__AVX512F__)
    if constexpr (sizeof x == 64 && kIsSingle<T>)
      return _mm512_maskz_roundscale_ps(0xFFFF, x, kNearest);
    if constexpr (sizeof x == 64 && !kIsSingle<T>)
      return _mm512_maskz_roundscale_pd(0xFF, x, kNearest);
#endif
    if constexpr (sizeof x == 32 && kIsSingle<T>) return _mm256_round_ps(x, kNearest);
    if constexpr (sizeof x == 32 && !kIsSingle<T>) return _mm256_round_pd(x, kNearest);
#endif
    const Register step = Register((Bits(x) & Bits(-Register{})) | Bits(kIntegerStep - Register{}));
    return x + step - step;
  }
};

#undef TORCHFF_EACH_REGISTER
#undef TORCHFF_FOUR_REGISTERS
#undef TORCHFF_REGISTER

template <class T, int L>
struct RealOf<Pack<T, L>> {
  using type = T;
};

}  // namespace torchff::TORCHFF_ISA
