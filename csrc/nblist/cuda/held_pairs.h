// The pairs of a tile list, one by one: all of them, or those within a cutoff now.
#pragma once

#include "nblist/cuda/pair_lists.h"

namespace torchff::TORCHFF_ISA {

// Waits for the device.
inline TileList checked_list(Work& work, const Call& call) {
  const ListBytes bytes = ListBytes::checked_from(call, "clusters");
  const TileHeader header = work.read(bytes.header);
  work.raise_any_fault();
  if (!bytes.agrees_with(header)) refuse_list();
  if (header.failed) refuse_outdated_list();
  return {bytes.header, header.shape};
}

inline std::vector<Tensor> expand_cluster_list(const Call& call) {
  Work work(call);
  const PairSearch search{checked_list(work, call), false, kInfinity};
  return pairs_and_shifts(work, call, counted(work, search), false).results;
}

template <class T>
__global__ void measure_cells(const __grid_constant__ TileList list, System<T> batch, double cutoff,
                              PresentCell* cells, int* with_shifts, Status status) {
  status.begin(batch, [&](int64_t system) {
    const Mat3<double> box = status.checked_box(batch.box_of(system));
    const Leeway leeway =
        list.systems[system].scope.leeway(batch.size(system), batch.box, box, cutoff);
    if (!(leeway.distance >= 0)) status.fail(Problem::kOutdatedList, nullptr);
    const Cell<double> cell = reduce_cell(box, batch.box ? kAllAxes : 0);
    const double reach = pair_reach<T>(cell, cutoff);
    if (has_other_images(cell, reach)) atomicExch(with_shifts, 1);
    cells[system] = {box, leeway, square(reach)};
  });
}

// Puts the atoms in the order of the list, and checks that it still fits them.
template <class T>
__global__ void place_atoms(const __grid_constant__ TileList list, System<T> batch,
                            const PresentCell* cells, Vec3<double>* positions, Status status) {
  if (*status.failed) return;
  TORCHFF_EACH_ITEM(atom, batch.atoms) {
    const uint32_t slot = list.slot_of_atom[atom];
    if (slot >= list.shape.slots() || list.slots[slot].atom != atom)
      return status.fail(Problem::kNotAList, "clusters");
    if (!status.is_finite(batch, atom)) return;
    const PresentCell& cell = cells[batch.system_of(atom)];
    const Vec3<double> position = Vec3<double>::load(batch.coords + 3 * atom);
    if (!stays_within(cell.leeway, list.origins[atom], position))
      status.fail(Problem::kOutdatedList, nullptr);
    positions[slot] = position + list.slots[slot].wrap.template as<double>() * cell.box;
  }
}

template <class T>
std::vector<Tensor> pairs_within(const Call& call) {
  Work work(call);
  const System<T> batch = checked_system<T>(call);
  const double cutoff = positive_number(call, "cutoff");
  const TileList list = checked_list(work, call);
  if (list.shape.atoms != batch.atoms || list.shape.systems != batch.systems)
    refuse_outdated_list();
  auto* cells = work.allocate<PresentCell>(batch.systems);
  auto* positions = work.zeros<Vec3<double>>(list.shape.slots());
  int* other_images = work.zeros<int>(1);
  const Status status = work.new_status(batch);
  work.over_items(measure_cells<T>, batch.systems, list, batch, cutoff, cells, other_images,
                  status);
  work.over_items(place_atoms<T>, batch.atoms, list, batch, cells, positions, status);
  const bool with_shifts = work.read(other_images) || call.number("always_shifts");
  work.raise_any_fault();
  const PairSearch search{list, false, cutoff, false, cells, positions};
  return pairs_and_shifts(work, call, counted(work, search), false, with_shifts).results;
}

}  // namespace torchff::TORCHFF_ISA
