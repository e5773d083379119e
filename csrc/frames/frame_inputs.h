// The arguments of the sum of rotated moments, checked, and each atom's row of `frames`.
#pragma once

#include "common/listed_inputs.h"
#include "frames/local_frame.h"

namespace torchff::TORCHFF_ISA {

// OpenMM's codes.
enum AxisType { kZThenX, kBisector, kZBisect, kThreeFold, kZOnly, kNoAxes, kAxisTypes };

// A checked row. Atoms are numbered through the batch. For an unused one, the atom itself stands
// in.
struct FrameRow {
  int type, system;
  int ends[3];

  template <class T>
  TORCHFF_INLINE AxisRule<T> rule() const {
    return {T(type == kBisector || type == kThreeFold), T(type == kZBisect), T(type == kZThenX)};
  }
};

// For the errors, which a GPU can only give as strings of the host.
struct FrameNames {
  const char* types = "the axis types of frames";
  const char* ends[3] = {"the z atoms that frames need", "the x atoms that frames need",
                         "the y atoms that frames need"};
  const char* table = "frames";
  const char* repeats = "frames must not repeat an atom, and";
};

template <class S>
struct FrameInputs {
  using T = Real<S>;

  System<T> system;
  const int64_t* frames;
  int width;  // of the packed moments
  Reals<S> coords, box, local, weights;
  T *d_coords, *d_box, *d_local, *d_weights;
  FrameNames names;

  FrameInputs(const Call& call, Results& results)
      : system(checked_system<T>(call)),
        frames(checked_by_frame<int64_t>(call, "frames", {system.frame_atoms, 4})),
        width(checked_width(call)) {
    for (const char* name : {"local", "weights"})
      checked_by_frame<T>(call, name, {system.frame_atoms, width});
    coords = results.reals<S>("coords"), d_coords = results.gradient<T>("coords");
    box = results.reals<S>("box"), d_box = results.gradient<T>("box");
    local = results.reals<S>("local"), d_local = results.gradient<T>("local");
    weights = results.reals<S>("weights"), d_weights = results.gradient<T>("weights");
  }

  TORCHFF_INLINE bool needs_links() const { return d_coords || d_box; }

  // False, after a call to `report`, if the row of `atom` is not safe to follow.
  template <class Report>
  TORCHFF_INLINE bool load_row(int64_t atom, int64_t own_system, FrameRow& row,
                               const Report& report) const {
    const int64_t* given = frames + 4 * atom;
    const int64_t base = system.offsets ? 0 : own_system * system.frame_atoms, own = atom - base;
    const int64_t type = given[0];
    if (uint64_t(type) >= kAxisTypes) return report.index(names.types, kAxisTypes, type, own);
    const bool has_y =
        type == kZBisect || type == kThreeFold || (type == kZThenX && given[3] != -1);
    const int used = type == kNoAxes ? 0 : type == kZOnly ? 1 : 2 + has_y;
    row = {int(type), int(own_system), {int(atom), int(atom), int(atom)}};
    TORCHFF_UNROLL
    for (int k = 0; k < 3; ++k) {
      if (k >= used) break;
      const int64_t end = given[1 + k];
      if (uint64_t(end) >= uint64_t(system.frame_atoms))
        return report.index(names.ends[k], system.frame_atoms, end, own);
      if (end == own || (k > 0 && end == given[1]) || (k > 1 && end == given[2]))
        return report.atoms(names.repeats, end, end, own);
      if (system.offsets && !system.holds(own_system, end))
        return report.atoms(names.table, own, end, own);
      row.ends[k] = int(base + end);
    }
    return true;
  }

  // To the nearest image of `end`. `cell` is null without a box.
  TORCHFF_INLINE Vec3<S> link(int64_t atom, int64_t end, const LinkCell<S>* cell) const {
    if (end == atom) return {S(0), S(0), S(0)};
    const Vec3<S> direct = difference(atom, end);
    return cell && is_long(direct, *cell) ? image(atom, end, *cell).link : direct;
  }

  // Adds a link's part of the gradient for the cell's basis.
  TORCHFF_INLINE void add_steps(int64_t atom, int64_t end, const LinkCell<S>& cell,
                                const Vec3<T>& d_link, Mat3<double>& d_basis) const {
    if (!is_long(difference(atom, end), cell)) return;
    d_basis +=
        outer(image(atom, end, cell).steps.template as<double>(), d_link.template as<double>());
  }

 private:
  struct Image {
    Vec3<S> link;
    Vec3<T> steps;
  };

  TORCHFF_INLINE Vec3<S> difference(int64_t atom, int64_t end) const {
    return coords.template row<T>(end) - coords.template row<T>(atom);
  }
  // Nearly every link is short, and so its own nearest image.
  static TORCHFF_INLINE bool is_long(const Vec3<S>& link, const LinkCell<S>& cell) {
    return 4 * squared_norm(value_of(link)) > square(cell.cell.shortest);
  }
  TORCHFF_SHARED __attribute__((noinline)) Image image(int64_t atom, int64_t end,
                                                       const LinkCell<S>& cell) const {
    Image found{difference(atom, end), {}};
    cell.to_image(found.link, found.steps, false);
    return found;
  }

  static int checked_width(const Call& call) {
    const auto sizes = call.tensor("local").sizes();
    const int64_t width = sizes.size() < 2 ? 0 : sizes[sizes.size() - 1];
    if (width != 1 && width != 4 && width != kPackedMoments)
      refuse("local must have shape (N, 1), (N, 4) or (N, 10), got ", shape_text(sizes));
    return int(width);
  }
};

}  // namespace torchff::TORCHFF_ISA
