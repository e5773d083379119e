// The two passes over the sites: forwards to place them, and backwards to spread their gradients.
//
// A driver calls a pass with a frame and a range of sites that holds whole groups. No other range
// touches those atoms, so sums need no atomics, and their order is fixed.
#pragma once

#include "common/cell.h"
#include "sites/frames.h"
#include "sites/site_inputs.h"

namespace torchff::TORCHFF_ISA {

template <class T>
TORCHFF_INLINE void add_to(T* values, const Vec3<T>& v) {
  v.store_or_add(values, true);
}

// A vector of at most this squared length is its own nearest image: it is within half the least
// distance between the box's faces.
template <class T>
TORCHFF_INLINE T squared_reach(const T* values) {
  const Mat3<double> box = Mat3<double>::load(values);
  double widest = 0;
  TORCHFF_UNROLL
  for (int row = 0; row < 3; ++row)
    widest = std::max(widest, squared_norm(cross(box[row], box[(row + 1) % 3])));
  return T(square(determinant(box)) / (4 * widest));
}

template <class T>
TORCHFF_SHARED __attribute__((noinline)) Vec3<T> shift_to_nearest(const T* values, Vec3<T> link) {
  const Mat3<double> box = Mat3<double>::load(values);
  if (!is_regular<T>(box, kAllAxes)) return Vec3<T>{1, 1, 1} * std::numeric_limits<T>::quiet_NaN();
  const Cell<double> cell = reduce_cell(box, kAllAxes);
  Vec3<double> wide = link.template as<double>();
  return (cell.to_nearest_image(wide) * cell.transform).template as<T>();
}

template <class T>
struct Place {
  SiteInputs<T> in;
  T *coords, *shifts;

  TORCHFF_INLINE void operator()(int64_t frame, int64_t begin, int64_t end) const {
    const int64_t first_atom = frame * in.system.frame_atoms;
    T *const x = coords + 3 * first_atom, *const own_shifts = shifts + 3 * frame * in.links;
    const T* box = nullptr;
    T reach = T(kInfinity);
    for (int64_t index = begin; index < end; ++index) {
      const Site site = in.site(index);
      if (const T* own = in.system.box_of(in.system.system_of(first_atom + site.atom)); own != box)
        box = own, reach = squared_reach(box);
      const Vec3<T> anchor = Vec3<T>::load(x + 3 * site.anchor);
      Vec3<T> offset = anchor * in.excess[index];
      TwoVectors<T> sums{};
      for (int64_t link = site.first_link; link < site.end_link; ++link) {
        Vec3<T> d = Vec3<T>::load(x + 3 * in.parent(link)) - anchor, shift{};
        if (box && !(squared_norm(d) < reach)) {
          shift = shift_to_nearest(box, d);
          d += shift * Mat3<T>::load(box);
        }
        shift.store(own_shifts + 3 * link);
        const T* w = in.weights + 3 * link;
        offset += d * w[0];
        if (site.kind != kAverage) sums.a += d * w[1], sums.b += d * w[2];
      }
      if (site.kind != kAverage)
        offset += site_offset(site.kind, sums, Vec3<T>::load(in.positions + 3 * index));
      (anchor + offset).store(x + 3 * site.atom);
    }
  }
};

// The coordinates and the shifts are those that `Place` has left.
template <class T>
struct Spread {
  SiteInputs<T> in;
  const T* shifts;
  T *gradient, *link_gradients;  // the second may be null

  TORCHFF_INLINE void operator()(int64_t frame, int64_t begin, int64_t end) const {
    T* const own = gradient + 3 * frame * in.system.frame_atoms;
    for (int64_t index = end - 1; index >= begin; --index) {
      const Site site = in.site(index);
      const Vec3<T> g = Vec3<T>::load(own + 3 * site.atom);
      TwoVectors<T> of_sums{};
      if (site.kind != kAverage) {
        const Vec3<T> position = Vec3<T>::load(in.positions + 3 * index);
        of_sums = site_offset_gradients(site.kind, sums(frame, site), position, g);
      }
      Vec3<T> of_anchor = g + g * in.excess[index];
      for (int64_t link = site.first_link; link < site.end_link; ++link) {
        const T* w = in.weights + 3 * link;
        Vec3<T> of_link = g * w[0];
        if (site.kind != kAverage) of_link += of_sums.a * w[1] + of_sums.b * w[2];
        if (link_gradients) of_link.store(link_gradients + 3 * (frame * in.links + link));
        add_to(own + 3 * in.parent(link), of_link);
        of_anchor -= of_link;
      }
      add_to(own + 3 * site.anchor, of_anchor);
      Vec3<T>{}.store(own + 3 * site.atom);
    }
  }

 private:
  TORCHFF_INLINE TwoVectors<T> sums(int64_t frame, const Site& site) const {
    const int64_t first_atom = frame * in.system.frame_atoms;
    const T* x = in.system.coords + 3 * first_atom;
    const T* box = in.system.box_of(in.system.system_of(first_atom + site.atom));
    TwoVectors<T> found{};
    for (int64_t link = site.first_link; link < site.end_link; ++link) {
      Vec3<T> d = Vec3<T>::load(x + 3 * in.parent(link)) - Vec3<T>::load(x + 3 * site.anchor);
      const Vec3<T> shift = Vec3<T>::load(shifts + 3 * (frame * in.links + link));
      if (box && !(shift == Vec3<T>{})) d += shift * Mat3<T>::load(box);
      found.a += d * in.weights[3 * link + 1], found.b += d * in.weights[3 * link + 2];
    }
    return found;
  }
};

// A parent that is not in the site's own system of a batch, or else -1.
template <class T>
TORCHFF_INLINE int64_t stray_parent(const SiteInputs<T>& in, const Site& site) {
  const int64_t system = in.system.system_of(site.atom);
  if (!in.system.holds(system, site.anchor)) return site.anchor;
  for (int64_t link = site.first_link; link < site.end_link; ++link) {
    if (!in.system.holds(system, in.parent(link))) return in.parent(link);
  }
  return -1;
}

}  // namespace torchff::TORCHFF_ISA
