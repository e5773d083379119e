// The clustered driver on a GPU: pair formulas over a tile list.
#pragma once

#include "common/cuda/tile_kernel.h"

namespace torchff::TORCHFF_ISA {

template <class S>
__global__ void prepare_tiles(ListBytes bytes, System<Real<S>> batch, Reals<S> boxes, double cutoff,
                              TileFrame* frame, TileCell<S>* cells, double* sums, int64_t sum_count,
                              Status status) {
  clear(sums, sum_count);
  const auto check_header = [&] {
    const TileHeader& header = *bytes.header;
    if (!bytes.agrees_with(header)) {
      status.fail(Problem::kNotAList, bytes.name);
    } else if (header.failed || header.shape.atoms != batch.atoms ||
               header.shape.systems != batch.systems) {
      status.fail(Problem::kOutdatedList, nullptr);
    } else {
      return true;
    }
    return false;
  };
  status.begin(batch, [&](int64_t system) {
    const Mat3<double> box = status.checked_box(batch.box_of(system));
    if (!check_header()) return;
    const TileSystem& listed = bytes.view().systems[system];
    const auto given = boxes.from(9 * system).box_with(box);
    const Leeway leeway = listed.scope.leeway(batch.size(system), batch.box, box, cutoff);
    if (!(leeway.distance >= 0)) status.fail(Problem::kOutdatedList, nullptr);
    cells[system] = {given,
                     (listed.brick.cell.transform.as<Like<S, double>>() * given).template as<S>(),
                     leeway};
  });
  if (thread_index() != 0 || !check_header()) return;
  const TileHeader& header = *bytes.header;
  const bool overflowed = header.tiles > uint64_t(header.shape.capacity);
  *frame = {bytes.view(), overflowed, overflowed ? 0 : int64_t(header.tiles)};
}

// Puts the atoms in the order of the list, and checks that it still fits them.
template <class Kernel>
__global__ void gather_tile_atoms(const __grid_constant__ Kernel kernel, Indices types,
                                  const char* list_name, Status status) {
  using Inputs = typename Kernel::Inputs;
  const Inputs& inputs = kernel.inputs;
  if (*status.failed) return;
  TORCHFF_UNROLL
  for (int k = 0; k < Kernel::kParameters; ++k) {
    TORCHFF_EACH_ITEM(entry, kernel.tables[k] ? inputs.table_shape.entries() : 0) {
      kernel.tables[k][entry] =
          table_entry(Inputs::source(k), inputs.values[k], inputs.table_shape, entry);
    }
  }
  const TileList& list = kernel.frame->list;
  TORCHFF_EACH_ITEM(index, list.shape.slots()) {
    const int64_t atom = list.slots[index].atom;
    if (uint64_t(atom) >= uint64_t(list.shape.atoms) || list.slot_of_atom[atom] != index)
      kernel.atoms[index] = {};
  }
  TORCHFF_EACH_ITEM(atom, list.shape.atoms) {
    const uint32_t index = list.slot_of_atom[atom];
    if (index >= list.shape.slots() || list.slots[index].atom != atom) {
      return status.fail(Problem::kNotAList, list_name);
    }
    if (!status.is_finite(inputs.system, atom)) return;
    const auto& cell = kernel.cells[inputs.system.system_of(atom)];
    const Vec3<double> position = Vec3<double>::load(inputs.system.coords + 3 * atom);
    if (!stays_within(cell.leeway, list.origins[atom], position))
      status.fail(Problem::kOutdatedList, nullptr);
    typename Kernel::Atom own{};
    inputs.load_atom(atom, list.slots[index].wrap, cell.box, own.columns);
    if (Inputs::kTyped && status.in_range(types, types.values[atom], atom))
      own.type = int32_t(types.values[atom]);
    kernel.atoms[index] = own;
  }
}

// A vote, since another warp may set the flag while the lanes read it.
TORCHFF_DEVICE bool has_failed(const Status& status) { return ballot(*status.failed); }

template <class Kernel, Wants kWants>
__global__ void __launch_bounds__(kBlockSize)
    pair_tiles(const __grid_constant__ Kernel kernel, const __grid_constant__ Adder<double> adder,
               const char* list_name, Status status) {
  if (has_failed(status) || warp_index() >= kernel.frame->tiles) return;
  const TileList& list = kernel.frame->list;
  const Tile& tile = list.tiles[warp_index()];
  const TileEntry entry = tile.entries[lane_index()];
  const int block = tile.block, system = tile.system;
  if (ballot(uint32_t(entry.slot) >= list.shape.slots() || uint32_t(block) >= list.shape.blocks() ||
             uint32_t(system) >= list.shape.systems)) {
    return status.fail(Problem::kNotAList, list_name);
  }
  kernel.template run<kWants>(system, block, entry, adder);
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
  const int block = int(warp_index()), system = list.system_of(block);
  search_own_block(list, [&](TileEntry entry) {
    entry.pairs = without_exclusions(list, block, entry);
    if constexpr (!kIsDual<typename Kernel::Number>) {
      if (!kernel.inputs.wants_parameters)
        return kernel.template run<Wants::kEnergy>(system, block, entry, adder);
    }
    kernel.template run<Wants::kParameters>(system, block, entry, adder);
  });
}

// The arrays are the gradients for the coordinates, then for each parameter.
template <class Kernel>
struct TileReader {
  using Scalar = double;
  using Inputs = typename Kernel::Inputs;

  Kernel kernel;

  TORCHFF_DEVICE double energy(int64_t, const double* scalars) const { return scalars[kEnergy]; }
  TORCHFF_DEVICE Mat3<double> d_box(int64_t, const double* scalars) const {
    return Mat3<double>::load(scalars + kBoxSums);
  }

  template <class T>
  TORCHFF_DEVICE void write(const double* sums, int array, int64_t index, T& place) const {
    const TileList& list = kernel.frame->list;
    const int k = array - 1;
    if (array == 0) {
      place = T(sums[kernel.columns[0].start + index % 3 * list.shape.slots() +
                     list.slot_of_atom[index / 3]]);
    } else if (is_table(Inputs::source(k))) {
      place = T(table_gradient(Inputs::source(k), k, kernel.inputs.table_shape, index,
                               [&](int parameter, int64_t entry) {
                                 return kernel.d_tables[parameter].total(sums, entry);
                               }));
    } else {
      const int32_t slot = list.slot_of_atom[index], c = Inputs::column(k);
      place = T(sums[kernel.columns[c].start + slot]) *
              share_derivative(kernel.inputs.rule(k), value_of(kernel.atoms[slot].columns[c]));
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
  const TileShape shape{inputs.system.atoms, inputs.system.systems, 0, 0};
  const ScalarSums scalars = ScalarSums::of(inputs.system);
  const int64_t entries = inputs.table_shape.entries();

  Outputs<T, 1 + Kernel::kParameters> outputs{scalars,
                                              results.energy(),
                                              results.gradient<T>("box"),
                                              {results.gradient<T>("coords")},
                                              {3 * shape.atoms},
                                              results.adds()};
  Kernel kernel{inputs,
                main,
                sparse,
                T(square(cutoff)),
                outputs.d_box != nullptr,
                work.allocate<TileFrame>(1),
                work.allocate<TileCell<S>>(shape.systems),
                work.allocate<typename Kernel::Atom>(shape.slots()),
                {},
                {},
                {}};
  int64_t sum_count = scalars.size();
  for (int axis = 0; outputs.arrays[0] && axis < 3; ++axis)
    kernel.columns[axis] = Segment::append(sum_count, shape.slots());
  for (int k = 0; k < Kernel::kParameters; ++k) {
    const bool table = is_table(Inputs::source(k));
    if (table) kernel.tables[k] = work.allocate<S>(entries);
    outputs.arrays[1 + k] = inputs.d_parameters[k];
    outputs.sizes[1 + k] = table ? entries : shape.atoms;
    if (!inputs.d_parameters[k - (Inputs::source(k) == Source::kMirroredTable)]) continue;
    (table ? kernel.d_tables[k] : kernel.columns[Inputs::column(k)]) =
        Segment::append(sum_count, table ? entries : shape.slots(), table);
  }

  double* sums = work.allocate<double>(sum_count);
  const Status status = work.new_status(inputs.system);
  work.over_items(prepare_tiles<S>, sum_count, bytes, inputs.system, inputs.given_box, cutoff,
                  kernel.frame, kernel.cells, sums, sum_count, status);
  work.over_items(gather_tile_atoms<Kernel>, shape.slots(), kernel,
                  Indices{inputs.atom_types, inputs.table_shape.types, "atom_types"}, bytes.name,
                  status);
  // The host does not know the exclusions' share of the bytes, so a few warps too many are started.
  const int64_t most_tiles =
      std::max<int64_t>(0, bytes.size - TileList(nullptr, shape).fixed_bytes) / sizeof(Tile);
  accumulate(work, sums, sum_count, scalars, [&](const Adder<double>& adder) {
    inputs.with_wants([&](auto wants) {
      work.over_warps(pair_tiles<Kernel, decltype(wants)::value>, most_tiles, kernel, adder,
                      bytes.name, status);
    });
    work.over_warps(unstored_tiles<Kernel>, shape.blocks(), kernel, adder, status);
  });
  finish(work, outputs, TileReader<Kernel>{kernel}, sums, status);
}

}  // namespace torchff::TORCHFF_ISA
