// The clustered driver on a GPU: pair formulas over a tile list.
#pragma once

#include "common/cuda/tile_kernel.h"

namespace torchff::TORCHFF_ISA {

template <class S>
__global__ void prepare_tiles(ListBytes bytes, System<Real<S>> system, Reals<S> given_box,
                              double cutoff, TileFrame<S>* frame, double* sums, int64_t sum_count,
                              Status status) {
  clear(sums, sum_count);
  if (thread_index() != 0) return;
  *status.failed = 0;
  frame->usable = false;
  const Mat3<double> box = status.checked_box(system.box);
  frame->box = given_box.box_with(box);
  const TileHeader& header = *bytes.header;
  if (!bytes.agrees_with(header)) return status.fail(Problem::kNotAList, bytes.name);
  if (header.failed || header.shape.atoms != system.atoms)
    return status.fail(Problem::kOutdatedList, nullptr);
  frame->leeway = header.scope.leeway(system.atoms, system.box, box, cutoff);
  if (!(frame->leeway.distance >= 0)) return status.fail(Problem::kOutdatedList, nullptr);
  frame->list = bytes.view();
  frame->overflowed = header.tiles > uint64_t(header.shape.capacity);
  frame->tiles = frame->overflowed ? 0 : header.tiles;
  frame->basis = (header.brick.cell.transform.as<Like<S, double>>() * frame->box).template as<S>();
  frame->usable = true;
}

// Puts the atoms in the order of the list, and checks that it still fits them.
template <class Kernel>
__global__ void gather_tile_atoms(const __grid_constant__ Kernel kernel, Indices types,
                                  const char* list_name, Status status) {
  using Inputs = typename Kernel::Inputs;
  const Inputs& inputs = kernel.inputs;
  const auto& frame = *kernel.frame;
  if (!frame.usable) return;
  TORCHFF_UNROLL
  for (int k = 0; k < Kernel::kParameters; ++k) {
    TORCHFF_EACH_ITEM(entry, kernel.tables[k] ? square(inputs.type_count) : 0) {
      kernel.tables[k][entry] = symmetric_entry(inputs.values[k], inputs.type_count, entry);
    }
  }
  const TileList& list = frame.list;
  TORCHFF_EACH_ITEM(index, list.shape.slots()) {
    typename Kernel::Atom own{};
    kernel.atoms[index] = own;
    if (index >= list.shape.atoms) continue;
    const Slot slot = list.slots[index];
    const int64_t atom = slot.atom;
    if (uint64_t(atom) >= uint64_t(list.shape.atoms) || list.slot_of_atom[atom] != index) {
      return status.fail(Problem::kNotAList, list_name);
    }
    if (!status.is_finite(inputs.system.coords, atom)) return;
    const Vec3<double> position = Vec3<double>::load(inputs.system.coords + 3 * atom);
    if (!stays_within(frame.leeway, list.origins[atom], position))
      status.fail(Problem::kOutdatedList, nullptr);
    inputs.load_atom(atom, slot.wrap, frame.box, own.columns);
    if (Inputs::kTyped && status.in_range(types, types.values[atom], atom))
      own.type = int32_t(types.values[atom]);
    kernel.atoms[index] = own;
  }
}

// A vote, since another warp may set the flag while the lanes read it.
TORCHFF_DEVICE bool has_failed(const Status& status) { return ballot(*status.failed); }

template <class Kernel, bool kWantsParameters>
__global__ void __launch_bounds__(kBlockSize)
    pair_tiles(const __grid_constant__ Kernel kernel, const __grid_constant__ Adder<double> adder,
               const char* list_name, Status status) {
  if (has_failed(status) || warp_index() >= kernel.frame->tiles) return;
  const TileList& list = kernel.frame->list;
  const Tile& tile = list.tiles[warp_index()];
  const TileEntry entry = tile.entries[lane_index()];
  const int block = tile.block;
  if (ballot(uint32_t(entry.slot) >= list.shape.slots() ||
             uint32_t(block) >= list.shape.blocks())) {
    return status.fail(Problem::kNotAList, list_name);
  }
  kernel.template run<kWantsParameters>(block, entry, adder);
}

// Until the host learns that a list is too small, its tiles are found again and used at once. They
// are the same tiles, so the results are the same.
template <class Kernel>
__global__ void __launch_bounds__(kBlockSize, 1)
    unstored_tiles(const __grid_constant__ Kernel kernel,
                   const __grid_constant__ Adder<double> adder, Status status) {
  if (*status.failed || !kernel.frame->overflowed) return;
  const TileList& list = kernel.frame->list;
  if (warp_index() >= list.shape.blocks()) return;
  const int block = int(warp_index());
  search_own_block(list, [&](TileEntry entry) {
    entry.pairs = without_exclusions(list, block, entry);
    if constexpr (!Kernel::kAlwaysParameters) {
      if (!kernel.inputs.wants_parameters) return kernel.template run<false>(block, entry, adder);
    }
    kernel.template run<true>(block, entry, adder);
  });
}

// The arrays are the gradients for the coordinates, then for each parameter.
template <class Kernel>
struct TileReader {
  using Scalar = double;
  using Inputs = typename Kernel::Inputs;

  Kernel kernel;

  TORCHFF_DEVICE double energy(const double* scalars) const { return scalars[kEnergy]; }
  TORCHFF_DEVICE Mat3<double> d_box(const double* scalars) const {
    return Mat3<double>::load(scalars + kBoxSums);
  }

  template <class T>
  TORCHFF_DEVICE void write(const double* sums, int array, int64_t index, T& place) const {
    const TileList& list = kernel.frame->list;
    const int k = array - 1;
    if (array == 0) {
      place = T(sums[kernel.columns[0].start + index % 3 * list.shape.slots() +
                     list.slot_of_atom[index / 3]]);
    } else if (Inputs::source(k) == Source::kTable) {
      const Segment& table = kernel.d_tables[k];
      place = T((table.total(sums, index) +
                 table.total(sums, mirrored_entry(kernel.inputs.type_count, index))) /
                2);
    } else {
      const int32_t slot = list.slot_of_atom[index], c = Inputs::column(k);
      place = T(sums[kernel.columns[c].start + slot]) *
              share_derivative(Inputs::source(k), value_of(kernel.atoms[slot].columns[c]));
    }
  }
};

template <class S, class Main, class Sparse>
void run_clusters(const Call& call, Results& results, const Main& main, const Sparse& sparse) {
  using T = Real<S>;
  using Kernel = TileKernel<S, Main, Sparse>;
  using Inputs = typename Kernel::Inputs;
  Work work(call);
  const Inputs inputs(call, results, main, sparse);
  const ListBytes bytes = ListBytes::checked_from(call, "clusters");
  const double cutoff = positive_number(call, "cutoff");
  const TileShape shape{inputs.system.atoms, 0, 0};
  const int64_t entries = square(inputs.type_count);

  Outputs<T, 1 + Kernel::kParameters> outputs{results.energy(),
                                              results.gradient<T>("box"),
                                              {results.gradient<T>("coords")},
                                              {3 * shape.atoms}};
  Kernel kernel{inputs,
                main,
                sparse,
                T(square(cutoff)),
                outputs.d_box != nullptr,
                work.allocate<TileFrame<S>>(1),
                work.allocate<typename Kernel::Atom>(shape.slots()),
                {},
                {},
                {}};
  int64_t sum_count = kScalarSums;
  for (int axis = 0; outputs.arrays[0] && axis < 3; ++axis)
    kernel.columns[axis] = Segment::append(sum_count, shape.slots());
  for (int k = 0; k < Kernel::kParameters; ++k) {
    const bool table = Inputs::source(k) == Source::kTable;
    if (table) kernel.tables[k] = work.allocate<S>(entries);
    outputs.arrays[1 + k] = inputs.d_parameters[k];
    outputs.sizes[1 + k] = table ? entries : shape.atoms;
    if (!inputs.d_parameters[k]) continue;
    (table ? kernel.d_tables[k] : kernel.columns[Inputs::column(k)]) =
        Segment::append(sum_count, table ? entries : shape.slots(), table);
  }

  double* sums = work.allocate<double>(sum_count);
  const Status status = work.new_status();
  work.over_items(prepare_tiles<S>, sum_count, bytes, inputs.system, inputs.given_box, cutoff,
                  kernel.frame, sums, sum_count, status);
  work.over_items(gather_tile_atoms<Kernel>, shape.slots(), kernel,
                  Indices{inputs.atom_types, inputs.type_count, "atom_types"}, bytes.name, status);
  // The host does not know the exclusions' share of the bytes, so a few warps too many are started.
  const int64_t most_tiles =
      std::max<int64_t>(0, bytes.size - TileList(nullptr, shape).fixed_bytes) / sizeof(Tile);
  accumulate(work, sums, sum_count, [&](const Adder<double>& adder) {
    work.over_warps(inputs.wants_parameters ? pair_tiles<Kernel, true>
                                            : pair_tiles<Kernel, Kernel::kAlwaysParameters>,
                    most_tiles, kernel, adder, bytes.name, status);
    work.over_warps(unstored_tiles<Kernel>, shape.blocks(), kernel, adder, status);
  });
  finish(work, outputs, TileReader<Kernel>{kernel}, sums, status);
}

}  // namespace torchff::TORCHFF_ISA
