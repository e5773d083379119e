// A source of a lattice sum: a point with moments up to some rank.
//
// In a potential φ its energy is (q + p·∇ + Q:∇∇)φ. Drivers take derivatives along axes of their
// own, such as a mesh's, and each row of a matrix `axes` is the Cartesian gradient of one of those.
#pragma once

#include "common/dual.h"
#include "common/jet.h"

namespace torchff::TORCHFF_ISA {

// What a lattice sum adds to the energy of its waves.
struct SelfTerms {
  double squares[3];  // times Σq², Σp² and ΣQ:Q
  double background;  // times (Σq)²/V
};

template <class N>
TORCHFF_INLINE Mat3<N> traceless(Mat3<N> m) {
  const N mean = (m[0].x + m[1].y + m[2].z) * N(Real<N>(1.0 / 3));
  m[0].x += -mean, m[1].y += -mean, m[2].z += -mean;
  return m;
}

// Moments above the rank are not set.
template <class S, int kRank>
struct Source {
  S charge;
  Vec3<S> dipole;
  Mat3<S> quadrupole;

  static TORCHFF_INLINE Source load(const Reals<S>& m, int64_t atom) {
    const int64_t i = atom * jet_size(kRank);
    Source source;
    source.charge = m[i];
    if constexpr (kRank >= 1) source.dipole = {m[i + 1], m[i + 2], m[i + 3]};
    if constexpr (kRank >= 2) {
      const S xy = m[i + 5] * S(0.5), xz = m[i + 6] * S(0.5), yz = m[i + 8] * S(0.5);
      source.quadrupole =
          traceless<S>({{{m[i + 4], xy, xz}, {xy, m[i + 7], yz}, {xz, yz, m[i + 9]}}});
    }
    return source;
  }

  // What multiplies each of the potential's derivatives along `axes`.
  TORCHFF_INLINE Jet<S, kRank> along(const Mat3<S>& axes) const {
    Jet<S, kRank> moments;
    moments.terms[0] = charge;
    if constexpr (kRank >= 1) (dipole * transpose(axes)).store(moments.terms + 1);
    if constexpr (kRank >= 2) {
      const Mat3<S> m = axes * quadrupole * transpose(axes);
      Vec3<S>{m[0].x, m[0].y + m[0].y, m[0].z + m[0].z}.store(moments.terms + 4);
      Vec3<S>{m[1].y, m[1].z + m[1].z, m[2].z}.store(moments.terms + 7);
    }
    return moments;
  }

  template <class Wide = Like<S, double>>
  TORCHFF_INLINE Wide self_energy(const SelfTerms& self) const {
    Wide energy = self.squares[0] * square(Wide(charge));
    if constexpr (kRank >= 1) energy += self.squares[1] * squared_norm(dipole.template as<Wide>());
    if constexpr (kRank >= 2) {
      TORCHFF_UNROLL
      for (int row = 0; row < 3; ++row)
        energy += self.squares[2] * squared_norm(quadrupole[row].template as<Wide>());
    }
    return energy;
  }
};

// The derivatives of a source's energy in a potential. Those for its position need a depth above
// the rank.
template <class S, int kRank, int kDepth>
class Response {
  using T = Real<S>;
  using Wide = Like<S, double>;

 public:
  TORCHFF_INLINE Response(const Source<S, kRank>& source, const Jet<S, kDepth>& potential,
                          const Mat3<S>& axes)
      : source_(source), by_charge_(potential(0, 0, 0)) {
    if constexpr (kRank >= 1) by_dipole_ = potential.slope(0, 0, 0) * axes;
    if constexpr (kRank >= 2) {
      const Mat3<S> curvature{
          {potential.slope(1, 0, 0), potential.slope(0, 1, 0), potential.slope(0, 0, 1)}};
      by_quadrupole_ = transpose(axes) * curvature * axes;
    }
    if constexpr (kDepth > kRank) {
      const Jet<S, kRank> moments = source.along(axes);
      Vec3<S> slope;
      each_term<kRank>([&](int a, int b, int c) TORCHFF_LAMBDA {
        start_or_add(a + b + c == 0, slope, potential.slope(a, b, c) * moments(a, b, c));
      });
      by_position_ = slope * axes;
    }
  }

  TORCHFF_INLINE Vec3<T> position_gradient() const { return result_of(by_position_); }

  // For the packed moments, with their self terms. `uniform` is the background's potential.
  TORCHFF_INLINE void store_moments_gradient(const SelfTerms& self, double uniform, T* row) const {
    row[0] = T(result_of(by_charge_) + (uniform + 2 * self.squares[0] * result_of(source_.charge)));
    if constexpr (kRank >= 1)
      result_of(by_dipole_ + source_.dipole * S(T(2 * self.squares[1]))).store(row + 1);
    if constexpr (kRank >= 2) {
      const Mat3<T> m =
          traceless(result_of(by_quadrupole_ + source_.quadrupole * S(T(2 * self.squares[2]))));
      m[0].store(row + 4);
      Vec3<T>{m[1].y, m[1].z, m[2].z}.store(row + 7);
    }
  }

  // The derivative for a strain that carries along the source's position and moments.
  TORCHFF_INLINE Mat3<Wide> strain(const Vec3<Wide>& position) const {
    Mat3<Wide> total = outer(position, by_position_.template as<Wide>());
    if constexpr (kRank >= 1) {
      Mat3<S> own = outer(source_.dipole, by_dipole_);
      if constexpr (kRank >= 2) own += source_.quadrupole * by_quadrupole_ * S(2);
      total += own.template as<Wide>();
    }
    return total;
  }

 private:
  const Source<S, kRank>& source_;
  S by_charge_;
  Vec3<S> by_dipole_, by_position_;
  Mat3<S> by_quadrupole_;
};

}  // namespace torchff::TORCHFF_ISA
