// A real mesh and its spectrum, with unnormalised FFTs between them.
//
// torch's own FFT makes a new plan for each call, and on a mesh of PME's size that and its generic
// code take several times as long.
#pragma once

#include "common/cpu/fft.h"
#include "common/cpu/scratch.h"
#include "common/dual.h"

namespace torchff::TORCHFF_ISA {

// Both begin uninitialised. The spectrum omits the conjugates along z, and in it real and imaginary
// numbers alternate.
template <class S>
class Grid {
  using T = Real<S>;
  using N = Pack<T>;
  static constexpr int kLanes = N::kLanes, kForward = -1, kBackward = 1;

 public:
  Grid(const Vec3<int64_t>& mesh, Scratch& scratch)
      : mesh_(mesh),
        row_(2 * (mesh.z / 2 + 1)),
        along_x_(mesh.x),
        along_y_(mesh.y),
        along_z_(mesh.z) {
    for (int part = 0; part < kParts<S>; ++part) {
      values_.parts[part] = scratch.take<T>(mesh.x * mesh.y * mesh.z);
      spectrum_.parts[part] = scratch.take<T>(mesh.x * mesh.y * row_);
    }
  }

  Reals<S, T> values() const { return values_; }
  Reals<S, T> spectrum() const { return spectrum_; }

  void to_spectrum() const {
    for_planes([&](T* values, T* spectrum, const Lines& lines) {
      for (int64_t y = 0; y < mesh_.y; y += kLanes)
        rows_forward(values + y * mesh_.z, spectrum + y * row_, mesh_.y - y, lines);
      columns(along_y_, spectrum, mesh_.y, row_, {0, row_}, kForward, lines);
    });
    across_planes(kForward);
  }

  // It overwrites the spectrum.
  void from_spectrum() const {
    across_planes(kBackward);
    for_planes([&](T* values, T* spectrum, const Lines& lines) {
      columns(along_y_, spectrum, mesh_.y, row_, {0, row_}, kBackward, lines);
      for (int64_t y = 0; y < mesh_.y; y += kLanes)
        rows_backward(spectrum + y * row_, values + y * mesh_.z, mesh_.y - y, lines);
    });
  }

 private:
  // One task's room for a transform.
  struct Lines {
    Buffer<N> memory;
    N *input, *spare;

    explicit Lines(int64_t size) : memory(2 * size), input(memory.data()), spare(input + size) {}
  };

  const Vec3<int64_t> mesh_;
  const int64_t row_;  // of the spectrum
  const Fft<T> along_x_, along_y_, along_z_;
  Reals<S, T> values_, spectrum_;

  static constexpr int64_t kPointsPerTask = 4 * kAtomsPerTask;

  template <class Body>
  void for_planes(const Body& body) const {
    for_ranges(mesh_.x, 1 + kPointsPerTask / (mesh_.y * mesh_.z), [&](Range planes) {
      const Lines lines(std::max(mesh_.y, mesh_.z));
      for (int64_t x = planes.begin; x < planes.end; ++x) {
        for (int part = 0; part < kParts<S>; ++part)
          body(&values_.parts[part][x * mesh_.y * mesh_.z],
               &spectrum_.parts[part][x * mesh_.y * row_], lines);
      }
    });
  }

  void across_planes(int sign) const {
    const int64_t plane = mesh_.y * row_;
    for_ranges((plane + kLanes - 1) / kLanes, 1 + kPointsPerTask / (mesh_.x * kLanes),
               [&](Range packs) {
                 const Lines lines(mesh_.x);
                 const Range own{packs.begin * kLanes, std::min(packs.end * kLanes, plane)};
                 for (T* spectrum : spectrum_.parts)
                   columns(along_x_, spectrum, mesh_.x, plane, own, sign, lines);
               });
  }

  // Transforms some columns of a complex matrix in place. Widths count real numbers.
  static void columns(const Fft<T>& fft, T* matrix, int64_t height, int64_t width, Range own,
                      int sign, const Lines& lines) {
    for (int64_t first = own.begin; first < own.end; first += kLanes) {
      T* column = matrix + first;
      const int64_t count = std::min<int64_t>(kLanes, own.end - first);
      if (count == kLanes) {
        // Another core may have written the next columns.
        const int64_t ahead = std::min<int64_t>(3 * kLanes, own.end - first) - 1;
        for (int64_t i = 0; i < height; ++i) {
          lines.input[i] = N::load(column + i * width);
          __builtin_prefetch(column + i * width + ahead, 1);
        }
      } else {
        std::fill_n(lines.input, height, N(0));
        for (int64_t lane = 0; lane < count; lane += 2) {
          for (int64_t i = 0; i < height; ++i)
            copy_complex(column + i * width + lane, lanes_of(lines.input + i) + lane);
        }
      }
      N* result = fft.transform(lines.input, lines.spare, sign);
      for (int64_t i = 0; count == kLanes && i < height; ++i) result[i].store(column + i * width);
      for (int64_t lane = 0; count < kLanes && lane < count; lane += 2) {
        for (int64_t i = 0; i < height; ++i)
          copy_complex(lanes_of(result + i) + lane, column + i * width + lane);
      }
    }
  }

  static TORCHFF_INLINE T* lanes_of(N* pack) { return reinterpret_cast<T*>(pack); }
  static TORCHFF_INLINE void copy_complex(const T* from, T* to) {
    std::memcpy(to, from, 2 * sizeof(T));
  }

  // A real row in each lane, so that two rows A and B make one complex line Z = A + iB. Then
  // A[k] = (Z[k] + Z*[−k]) / 2 and B[k] = (Z[k] − Z*[−k]) / 2i.
  void rows_forward(const T* rows, T* spectrum, int64_t left, const Lines& lines) const {
    const int64_t size = mesh_.z, count = std::min<int64_t>(kLanes, left);
    if (count < kLanes) std::fill_n(lines.input, size, N(0));
    for (int64_t lane = 0; lane < count; ++lane) {
      for (int64_t z = 0; z < size; ++z) lanes_of(lines.input + z)[lane] = rows[lane * size + z];
    }
    const N* line = along_z_.transform(lines.input, lines.spare, kForward);
    const N conjugate = Fft<T>::alternating(1, -1);
    for (int64_t k = 0; 2 * k < row_; ++k) {
      const N own = line[k] * N(0.5), mirrored = line[k ? size - k : 0] * N(0.5) * conjugate;
      N both[2] = {own + mirrored, swap_pairs(own - mirrored) * conjugate};
      for (int64_t lane = 0; lane < count; ++lane)
        copy_complex(lanes_of(both + lane % 2) + lane / 2 * 2, spectrum + lane * row_ + 2 * k);
    }
  }

  void rows_backward(const T* spectrum, T* rows, int64_t left, const Lines& lines) const {
    const int64_t size = mesh_.z, count = std::min<int64_t>(kLanes, left), waves = row_ / 2;
    // A goes to the input and B to the spare line, to be joined once all have arrived.
    N* const both[2] = {lines.input, lines.spare};
    for (int half = 0; count < kLanes && half < 2; ++half) std::fill_n(both[half], waves, N(0));
    for (int64_t lane = 0; lane < count; ++lane) {
      for (int64_t k = 0; k < waves; ++k)
        copy_complex(spectrum + lane * row_ + 2 * k, lanes_of(both[lane % 2] + k) + lane / 2 * 2);
    }
    const N conjugate = Fft<T>::alternating(1, -1);
    for (int64_t k = 0; k < waves; ++k) {
      const N a = lines.input[k], b = swap_pairs(lines.spare[k]);
      lines.input[k ? size - k : 0] = a * conjugate + b;
      lines.input[k] = a - b * conjugate;
    }
    N* line = along_z_.transform(lines.input, lines.spare, kBackward);
    for (int64_t lane = 0; lane < count; ++lane) {
      for (int64_t z = 0; z < size; ++z) rows[lane * size + z] = lanes_of(line + z)[lane];
    }
  }
};

}  // namespace torchff::TORCHFF_ISA
