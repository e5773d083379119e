// Multiplies a mesh's spectrum by an influence function.
#pragma once

#include "common/cell.h"
#include "common/cpu/simd_math.h"
#include "common/cpu/threads.h"
#include "common/mesh_geometry.h"
#include "common/spline.h"

namespace torchff::TORCHFF_ISA {

template <class Wide>
struct WaveSums {
  Wide energy = 0;
  Mat3<Wide> strain{};  // the derivative through the wave vectors alone

  WaveSums& operator+=(const WaveSums& other) {
    energy += other.energy, strain += other.strain;
    return *this;
  }
};

// E = ½·Σ G(m²)·|S(m)|² / V over the waves m, and the spectrum becomes that of dE/d(mesh).
// `kernel(m², slope)` gives G and dG/d(m²).
template <class S, class Kernel>
class Convolution {
  using T = Real<S>;
  using Wide = Like<S, double>;
  using Sums = WaveSums<Wide>;

 public:
  Convolution(const Kernel& kernel, const Mat3<Wide>& box, const Vec3<int64_t>& mesh, int order,
              bool wants_strain)
      : kernel_(kernel),
        reciprocal_(transpose(inverse(box))),
        volume_(abs(determinant(box))),
        mesh_(mesh),
        waves_(mesh.z / 2 + 1),
        padded_((waves_ + N::kLanes - 1) / N::kLanes * N::kLanes),
        wants_strain_(wants_strain),
        skewed_(kIsDual<S> || !is_orthogonal(value_of(reciprocal_))),
        indices_(padded_),
        flipped_(padded_),
        moduli_z_(padded_),
        multiplicity_(padded_) {
    const Spline<double> spline(order);
    for (int axis = 0; axis < 3; ++axis) {
      for (int64_t wave = 0; wave < mesh[axis]; ++wave) {
        moduli_[axis].push_back(inverse_squared_modulus(spline, order, wave, mesh[axis]));
      }
    }
    for (int64_t z = 0; z < waves_; ++z) {
      indices_[z] = T(signed_wave(z, mesh.z, false));
      flipped_[z] = T(signed_wave(z, mesh.z, true));
      moduli_z_[z] = T(moduli_[2][z]);
      multiplicity_[z] = T(wave_multiplicity(z, mesh.z));
    }
  }

  Sums apply(const Reals<S, T>& spectrum) const {
    const auto parts = map_ranges(mesh_.x * mesh_.y, 1 + kAtomsPerTask / waves_, [&](Range rows) {
      Sums sums;
      std::vector<T> memory(2 * kParts<S> * padded_);
      Reals<S, T> power, factors;
      for (int part = 0; part < kParts<S>; ++part) {
        power.parts[part] = &memory[2 * part * padded_];
        factors.parts[part] = power.parts[part] + padded_;
      }
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        for (int64_t z = 0, i = 2 * row * waves_; z < waves_; ++z, i += 2) {
          power.set(z, multiplicity_[z] * (square(spectrum[i]) + square(spectrum[i + 1])));
        }
        weigh_row(row / mesh_.y, row % mesh_.y, power, factors, sums);
        for (int64_t z = 0, i = 2 * row * waves_; z < waves_; ++z, i += 2) {
          const S factor = factors[z];
          spectrum.set(i, spectrum[i] * factor), spectrum.set(i + 1, spectrum[i + 1] * factor);
        }
      }
      return sums;
    });
    Sums total;
    for (const Sums& part : parts) total += part;
    return total;
  }

 private:
  using N = Pack<T>;
  using Number = Like<S, N>;

  const Kernel kernel_;
  const Mat3<Wide> reciprocal_;
  const Wide volume_;
  const Vec3<int64_t> mesh_;
  const int64_t waves_, padded_;
  const bool wants_strain_, skewed_;
  std::vector<double> moduli_[3];
  std::vector<T> indices_, flipped_, moduli_z_, multiplicity_;

  void weigh_row(int64_t x, int64_t y, const Reals<S, T>& power, const Reals<S, T>& factors,
                 Sums& sums) const {
    const Wide scale = moduli_[0][x] * moduli_[1][y] / volume_;
    const bool nyquist_row = 2 * x == mesh_.x || 2 * y == mesh_.y;
    Vec3<S> starts[2];
    for (const bool flip : {false, true}) {
      starts[flip] = (reciprocal_[0] * signed_wave(x, mesh_.x, flip) +
                      reciprocal_[1] * signed_wave(y, mesh_.y, flip))
                         .template as<S>();
    }
    const Vec3<Number> step = reciprocal_[2].template as<S>().template as<Number>();
    Number energy(0);
    for (int64_t z = 0; z < waves_; z += N::kLanes) {
      const int signs =
          (skewed_ || wants_strain_) && (nyquist_row || z + N::kLanes >= waves_) ? 2 : 1;
      const Number weight = N::load(&moduli_z_[z]) * Number(S(scale / signs));
      const Number intensity =
          from_parts<S>([&](int part) { return N::load(power.parts[part] + z); });
      Number factor(0);
      for (int flip = 0; flip < signs; ++flip) {
        const Vec3<Number> m =
            starts[flip].template as<Number>() + step * N::load(flip ? &flipped_[z] : &indices_[z]);
        Number slope;
        factor += weight * kernel_(squared_norm(m), slope);
        if (wants_strain_) add_strain(m, -weight * slope * intensity, sums.strain);
      }
      for (int part = 0; part < kParts<S>; ++part)
        part_of(factor, part).store(factors.parts[part] + z);
      energy += factor * intensity;
    }
    sums.energy += Wide(sum(energy)) / 2;
  }

  static void add_strain(const Vec3<Number>& m, const Number& scale, Mat3<Wide>& strain) {
    for (int a = 0; a < 3; ++a) {
      for (int b = 0; b < 3; ++b) strain[a][b] += Wide(sum(m[a] * m[b] * scale));
    }
  }
};

}  // namespace torchff::TORCHFF_ISA
