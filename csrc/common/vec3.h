// Vectors and matrices over any number type. Vectors are rows, as lattice vectors are.
#pragma once

#include "common/number.h"

namespace torchff::TORCHFF_ISA {

template <class N>
struct Vec3 {
  N x, y, z;

  template <class From>
  static TORCHFF_INLINE Vec3 load(const From* values) {
    return {N(values[0]), N(values[1]), N(values[2])};
  }
  template <class To>
  TORCHFF_INLINE void store(To* values) const {
    values[0] = To(x), values[1] = To(y), values[2] = To(z);
  }
  TORCHFF_INLINE void store_or_add(N* values, bool adds) const {
    (adds ? *this + load(values) : *this).store(values);
  }
  template <class To>
  TORCHFF_INLINE Vec3<To> as() const {
    return {To(x), To(y), To(z)};
  }
  TORCHFF_INLINE N& operator[](int axis) { return axis == 0 ? x : axis == 1 ? y : z; }
  TORCHFF_INLINE const N& operator[](int axis) const { return axis == 0 ? x : axis == 1 ? y : z; }

  friend TORCHFF_INLINE Vec3 operator+(const Vec3& a, const Vec3& b) {
    return {a.x + b.x, a.y + b.y, a.z + b.z};
  }
  friend TORCHFF_INLINE Vec3 operator-(const Vec3& a, const Vec3& b) {
    return {a.x - b.x, a.y - b.y, a.z - b.z};
  }
  friend TORCHFF_INLINE Vec3 operator-(const Vec3& a) { return {-a.x, -a.y, -a.z}; }
  friend TORCHFF_INLINE Vec3 operator*(const Vec3& a, const N& scale) {
    return {a.x * scale, a.y * scale, a.z * scale};
  }
  TORCHFF_INLINE Vec3& operator+=(const Vec3& other) { return *this = *this + other; }
  TORCHFF_INLINE Vec3& operator-=(const Vec3& other) { return *this = *this - other; }
};

template <class N>
TORCHFF_INLINE bool operator==(const Vec3<N>& a, const Vec3<N>& b) {
  return a.x == b.x && a.y == b.y && a.z == b.z;
}

template <class N>
TORCHFF_INLINE N dot(const Vec3<N>& a, const Vec3<N>& b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}

template <class N>
TORCHFF_INLINE Vec3<N> cross(const Vec3<N>& a, const Vec3<N>& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

template <class N>
TORCHFF_INLINE N squared_norm(const Vec3<N>& a) {
  return dot(a, a);
}

template <class N>
TORCHFF_INLINE N norm(const Vec3<N>& a) {
  return sqrt(dot(a, a));
}

template <class M, class N>
TORCHFF_INLINE Vec3<N> select(const M& mask, const Vec3<N>& yes, const Vec3<N>& no) {
  return {select(mask, yes.x, no.x), select(mask, yes.y, no.y), select(mask, yes.z, no.z)};
}

template <class T>
struct Mat3 {
  Vec3<T> rows[3];

  static TORCHFF_INLINE Mat3 identity() { return {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}}; }
  template <class From>
  static TORCHFF_INLINE Mat3 load(const From* values) {
    return {{Vec3<T>::load(values), Vec3<T>::load(values + 3), Vec3<T>::load(values + 6)}};
  }
  template <class To>
  TORCHFF_INLINE void store(To* values) const {
    for (int row = 0; row < 3; ++row) rows[row].store(values + 3 * row);
  }
  template <class To>
  TORCHFF_INLINE Mat3<To> as() const {
    return {{rows[0].template as<To>(), rows[1].template as<To>(), rows[2].template as<To>()}};
  }
  TORCHFF_INLINE Vec3<T>& operator[](int row) { return rows[row]; }
  TORCHFF_INLINE const Vec3<T>& operator[](int row) const { return rows[row]; }

  TORCHFF_INLINE Mat3& operator+=(const Mat3& other) {
    for (int row = 0; row < 3; ++row) rows[row] += other[row];
    return *this;
  }
  friend TORCHFF_INLINE Mat3 operator+(Mat3 a, const Mat3& b) { return a += b; }
  friend TORCHFF_INLINE Mat3 operator-(const Mat3& a, const Mat3& b) { return a + b * T(-1); }
  friend TORCHFF_INLINE Mat3 operator*(const Mat3& a, const T& scale) {
    return {{a[0] * scale, a[1] * scale, a[2] * scale}};
  }
  friend TORCHFF_INLINE Mat3 operator*(const Mat3& a, const Mat3& b) {
    return {{a[0] * b, a[1] * b, a[2] * b}};
  }
};

// The matrix's entries may be scalars where the vector's are SIMD or dual numbers.
template <class N, class T>
TORCHFF_INLINE Vec3<N> operator*(const Vec3<N>& v, const Mat3<T>& m) {
  return m[0].template as<N>() * v.x + m[1].template as<N>() * v.y + m[2].template as<N>() * v.z;
}

template <class T>
TORCHFF_INLINE Mat3<T> outer(const Vec3<T>& a, const Vec3<T>& b) {
  return {{b * a.x, b * a.y, b * a.z}};
}

template <class T>
TORCHFF_INLINE Mat3<T> transpose(const Mat3<T>& m) {
  return {{{m[0].x, m[1].x, m[2].x}, {m[0].y, m[1].y, m[2].y}, {m[0].z, m[1].z, m[2].z}}};
}

template <class T>
TORCHFF_INLINE T determinant(const Mat3<T>& m) {
  return dot(m[0], cross(m[1], m[2]));
}

template <class T>
TORCHFF_INLINE Mat3<T> inverse(const Mat3<T>& m) {
  const Mat3<T> cofactors{{cross(m[1], m[2]), cross(m[2], m[0]), cross(m[0], m[1])}};
  return transpose(cofactors) * (T(1) / determinant(m));
}

}  // namespace torchff::TORCHFF_ISA
