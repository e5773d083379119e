// Multiplies a mesh's spectrum by an influence function.
#pragma once

#include <array>

#include "common/cell.h"
#include "common/cpu/simd_math.h"
#include "common/cpu/source_sums.h"

namespace torchff::TORCHFF_ISA {

// The factor of each wave, G(m²)/V over the splines' moduli. `kernel(m², slope)` gives G and
// dG/d(m²).
template <class S, class Kernel>
class Influence {
  using T = Real<S>;
  using Wide = Like<S, double>;
  using N = Pack<T>;
  using Number = Like<S, N>;

 public:
  // A row of waves, in whole packs.
  static int64_t padded_row(const MeshShape& shape) {
    return (shape.mesh.z / 2 / N::kLanes + 1) * N::kLanes;
  }

  Influence(const Kernel& kernel, const Mat3<Wide>& box, const MeshShape& shape, bool wants_strain)
      : kernel_(kernel),
        reciprocal_(transpose(inverse(box))),
        volume_(abs(determinant(box))),
        shape_(shape),
        waves_(shape.mesh.z / 2 + 1),
        wants_strain_(wants_strain),
        edges_differ_(kIsDual<S> || wants_strain || shape.amoeba ||
                      !is_orthogonal(value_of(reciprocal_))) {
    const Vec3<int64_t>& mesh = shape.mesh;
    for (int axis = 0; axis < 3; ++axis) {
      const bool repeats = axis > 0 && mesh[axis] == mesh[axis - 1];
      if (repeats) moduli_[axis] = moduli_[axis - 1];
      for (int64_t wave = 0; !repeats && wave < mesh[axis]; ++wave)
        moduli_[axis].push_back(
            shape.wave_factor(kSplines<double>[shape.order - kLeastOrder], axis, wave));
    }
    for (const bool flip : {false, true}) {
      indices_[flip].resize(padded_row(shape)), moduli_z_[flip].resize(padded_row(shape));
      for (int64_t z = 0; z < waves_; ++z) {
        indices_[flip][z] = T(signed_wave(z, mesh.z, flip));
        moduli_z_[flip][z] = T(modulus(2, z, flip));
      }
    }
  }

  // Writes a row's factors. `strain` gains the derivative through the wave vectors, if wanted.
  void weigh_row(int64_t x, int64_t y, const Reals<S, T>& power, const Reals<S, T>& factors,
                 Mat3<Wide>& strain) const {
    const bool edge_row = shape_.is_edge(0, x) || shape_.is_edge(1, y);
    Vec3<S> starts[2];
    Wide scales[2];
    for (const bool flip : {false, true}) {
      starts[flip] = (reciprocal_[0] * signed_wave(x, shape_.mesh.x, flip) +
                      reciprocal_[1] * signed_wave(y, shape_.mesh.y, flip))
                         .template as<S>();
      scales[flip] = modulus(0, x, flip) * modulus(1, y, flip) / volume_;
    }
    const Vec3<Number> step = reciprocal_[2].template as<S>().template as<Number>();
    for (int64_t z = 0; z < waves_; z += N::kLanes) {
      const int signs = edges_differ_ && (edge_row || z + N::kLanes >= waves_) ? 2 : 1;
      const Number intensity =
          from_parts<S>([&](int part) { return N::load(power.parts[part] + z); });
      Number factor(0);
      for (int flip = 0; flip < signs; ++flip) {
        const Number weight = N::load(&moduli_z_[flip][z]) * Number(S(scales[flip] / signs));
        const Vec3<Number> m =
            starts[flip].template as<Number>() + step * N::load(&indices_[flip][z]);
        Number slope;
        factor += weight * kernel_(squared_norm(m), slope);
        if (wants_strain_) add_strain(m, -weight * slope * intensity, strain);
      }
      for (int part = 0; part < kParts<S>; ++part)
        part_of(factor, part).store(factors.parts[part] + z);
    }
  }

 private:
  const Kernel kernel_;
  const Mat3<Wide> reciprocal_;
  const Wide volume_;
  const MeshShape shape_;
  const int64_t waves_;
  const bool wants_strain_, edges_differ_;
  std::vector<double> moduli_[3];
  std::vector<T> indices_[2], moduli_z_[2];  // of each wave, and of its opposite turned back

  double modulus(int axis, int64_t wave, bool flip) const {
    return moduli_[axis][flip ? opposite_wave(wave, shape_.mesh[axis]) : wave];
  }

  static void add_strain(const Vec3<Number>& m, const Number& scale, Mat3<Wide>& strain) {
    for (int a = 0; a < 3; ++a) {
      for (int b = 0; b < 3; ++b) strain[a][b] += Wide(sum(m[a] * m[b] * scale));
    }
  }
};

// The factors of an influence function, with all the values that they depend on.
template <class T>
struct InfluenceTable {
  static constexpr int64_t kMostFactors = 1 << 22;
  using Key = std::array<Vec3<double>, 6>;

  Key key{};  // no box is zero
  Buffer<T> factors;

  // The calling thread's table for `key`, or else the one that has gone unused the longest.
  static InfluenceTable& nearest(const Key& key) {
    thread_local InfluenceTable tables[3];
    InfluenceTable* found =
        std::find_if(tables, tables + 2, [&](const auto& table) { return table.key == key; });
    std::rotate(tables, found, found + 1);
    return tables[0];
  }
};

// E = ½·Σ G(m²)·|S(m)|² / V over the waves m, and the spectrum becomes that of dE/d(mesh).
template <class S, class Kernel, class T = Real<S>, class Wide = Like<S, double>>
WaveSums<Wide> convolve(const Kernel& kernel, const Mat3<Wide>& box, const MeshShape& shape,
                        bool wants_strain, const Reals<S, T>& spectrum) {
  using N = Pack<T>;
  using Table = InfluenceTable<T>;
  const Vec3<int64_t> mesh = shape.mesh;
  const int64_t rows = mesh.x * mesh.y, waves = mesh.z / 2 + 1;
  const int64_t padded = Influence<S, Kernel>::padded_row(shape);
  const typename Table::Key key{value_of(box)[0],  value_of(box)[1],
                                value_of(box)[2],  mesh.as<double>(),
                                kernel.identity(), {double(shape.order), double(shape.amoeba), 0}};
  const bool keeps = !kIsDual<S> && !wants_strain && rows * padded <= Table::kMostFactors;
  Table* table = keeps ? &Table::nearest(key) : nullptr;
  std::optional<Influence<S, Kernel>> influence;
  if (!table || table->key != key) {
    influence.emplace(kernel, box, shape, wants_strain);
    if (table) *table = {{}, Buffer<T>(rows * padded)};
  }
  std::vector<T> multiplicity(waves);
  for (int64_t z = 0; z < waves; ++z) multiplicity[z] = T(wave_multiplicity(z, mesh.z));

  // Split along y, as the transforms along x are, so that each core finds its share in its cache.
  const auto parts = map_ranges(mesh.y, 1 + kAtomsPerTask / (mesh.x * waves), [&](Range own) {
    WaveSums<Wide> sums;
    std::vector<T> memory(2 * kParts<S> * padded);
    Reals<S, T> power, factors;
    for (int part = 0; part < kParts<S>; ++part) {
      power.parts[part] = &memory[2 * part * padded];
      factors.parts[part] = power.parts[part] + padded;
    }
    for (int64_t x = 0; x < mesh.x; ++x) {
      for (int64_t y = own.begin, row = x * mesh.y + y; y < own.end; ++y, ++row) {
        for (int64_t z = 0, i = 2 * row * waves; z < waves; ++z, i += 2)
          power.set(z, multiplicity[z] * (square(spectrum[i]) + square(spectrum[i + 1])));
        if (table) factors.parts[0] = &table->factors[row * padded];
        if (influence) influence->weigh_row(x, y, power, factors, sums.strain);
        for (int64_t z = 0, i = 2 * row * waves; z < waves; ++z, i += 2) {
          const S factor = factors[z];
          spectrum.set(i, spectrum[i] * factor), spectrum.set(i + 1, spectrum[i + 1] * factor);
        }
        Like<S, N> energy(0);
        for (int64_t z = 0; z < waves; z += N::kLanes) {
          energy += from_parts<S>([&](int part) { return N::load(factors.parts[part] + z); }) *
                    from_parts<S>([&](int part) { return N::load(power.parts[part] + z); });
        }
        sums.energy += Wide(sum(energy)) / 2;
      }
    }
    return sums;
  });
  if (table) table->key = key;
  WaveSums<Wide> total;
  for (const WaveSums<Wide>& part : parts) total += part;
  return total;
}

}  // namespace torchff::TORCHFF_ISA
