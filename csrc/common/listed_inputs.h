// The arguments of a listed operator, checked and bound to a term's parameters.
#pragma once

#include <array>

#include "common/cell.h"
#include "common/pair.h"
#include "common/results.h"

namespace torchff::TORCHFF_ISA {

// Names the argument that holds a parameter. `typed` ones are tables when atom_types is given.
struct Parameter {
  const char* name;
  Source source;
  bool typed;

  Parameter(const char* name, Source source = Source::kRow, bool typed = false)
      : name(name), source(source), typed(typed) {}
};

inline Parameter typed(const char* name, Source without_types = Source::kRow) {
  return {name, without_types, true};
}

template <class S>
struct BoundParameter {
  Source source;
  Reals<S> values;
  const int64_t* integers;
  int64_t size;
  Real<S>* gradient;  // null if not wanted

  // For a parameter of two atoms: the pair's value, and the result for one of them.
  TORCHFF_INLINE S combined(const int64_t* atoms) const {
    return combine_shares(source, to_share(source, values[atoms[0]]),
                          to_share(source, values[atoms[1]]));
  }
  TORCHFF_INLINE Real<S> chain(const S& derivative, int64_t own, int64_t other) const {
    return result_of(split_derivative(source, derivative, to_share(source, values[other])) *
                     share_derivative(source, to_share(source, values[own])));
  }
};

// The lattice, in the basis whose vectors a link's steps count.
template <class S>
struct LinkCell {
  using T = Real<S>;

  Cell<T> cell;
  Mat3<double> transform;
  Mat3<T> basis_tangent;

  static TORCHFF_INLINE LinkCell of(const Cell<double>& cell, const Reals<S>& box) {
    const Mat3<double> tangent =
        kIsDual<S> ? cell.transform * result_of(box.box_with({})) : Mat3<double>{};
    return {cell.as<T>(), cell.transform, tangent.as<T>()};
  }

  // Adds `steps` if they are given, or else finds those to the nearest image and adds them.
  template <class N>
  TORCHFF_INLINE void to_image(Vec3<Like<S, N>>& link, Vec3<N>& steps, bool given) const {
    Vec3<N> value = value_of(link);
    if (given) value += steps * cell.basis;
    if (!given) steps = cell.to_nearest_image(value);
    link = from_parts<S>([&](int part) TORCHFF_LAMBDA {
      return part ? result_of(link) + steps * basis_tangent : value;
    });
  }

  // From Σ steps ⊗ gradient.
  TORCHFF_INLINE Mat3<double> box_gradient(const Mat3<double>& d_basis) const {
    return transpose(transform) * d_basis;
  }
};

// A term with `kMapAxes` measures that many coordinates, and then reads its energy from a square
// map. Its one parameter holds the maps, and the argument `maps` picks one for each row.
template <class Term, class = void>
inline constexpr bool kReadsMaps = false;
template <class Term>
inline constexpr bool kReadsMaps<Term, std::void_t<decltype(Term::kMapAxes)>> = true;

// What a driver must know of a term to read its arguments.
struct TermShape {
  int atoms, parameters;
  bool reads_maps;

  template <class Term>
  static constexpr TermShape of() {
    return {Term::kAtoms, Term::kParameters, kReadsMaps<Term>};
  }
};

TORCHFF_INLINE bool is_padding(const int64_t* atoms) { return (atoms[0] | atoms[1]) < 0; }

// It does not depend on the term, so that a module's terms share its code.
template <class S>
struct ListedInputs {
  using T = Real<S>;

  System<T> system;
  Reals<S> coords, box;
  const int64_t* rows;
  int64_t frame_rows, count;  // in the table, and over all the frames
  const int64_t* shifts;      // lattice vectors to add to each link, in place of the nearest image
  const int64_t* types;
  TypeTables tables;  // of types, or the maps
  const int64_t* maps = nullptr;
  int map_size = 0;
  T *d_coords, *d_box;

  // Fills `bound` with one parameter for each that is `declared`.
  TORCHFF_OUTLINE ListedInputs(const Call& call, Results& results, const char* rows_name,
                               TermShape term, const Parameter* declared, BoundParameter<S>* bound)
      : system(checked_system<T>(call)),
        coords(results.reals<S>("coords")),
        box(results.reals<S>("box")),
        rows(checked<int64_t>(call, rows_name, {kAny, term.atoms})),
        frame_rows(length_of(call, rows_name)),
        count(system.frames * frame_rows),
        shifts(checked_by_frame<int64_t>(call, "shifts", {frame_rows, 3})),
        types(checked_by_frame<int64_t>(call, "atom_types", {system.frame_atoms})),
        d_coords(results.gradient<T>("coords")),
        d_box(results.gradient<T>("box")) {
    if (!system.box) shifts = nullptr;
    if (system.systems == 0 && count > 0) refuse(rows_name, " must be empty, like the batch");
    std::vector<const char*> table_names;
    for (int k = 0; k < term.parameters; ++k) {
      if (declared[k].typed && call.has("atom_types")) table_names.push_back(declared[k].name);
    }
    tables = TypeTables::checked_from<T>(call, table_names);
    for (int k = 0; k < term.parameters; ++k) {
      bound[k] = term.reads_maps ? bind_maps(call, results, declared[k].name)
                                 : bind(call, results, declared[k]);
    }
  }

  TORCHFF_INLINE int64_t table_index(int64_t own_system, const int64_t* atoms) const {
    return own_system * tables.stride + types[atoms[0]] * tables.types + types[atoms[1]];
  }

  TORCHFF_INLINE int64_t map_start(int64_t own_system, int64_t row) const {
    return own_system * tables.stride + maps[row] * map_size * map_size;
  }

 private:
  BoundParameter<S> bind_maps(const Call& call, Results& results, const char* name) {
    const auto sizes = call.tensor(name).sizes();
    const Copies copies = sizes.size() == 3 ? batch_size(call) : Copies();
    const int64_t area = sizes.size() == size_t(copies ? 3 : 2) ? sizes[sizes.size() - 1] : 0;
    map_size = int(std::lround(std::sqrt(double(area))));
    if (area == 0 || int64_t(map_size) * map_size != area)
      refuse(name, " must have shape (K, n·n), for K maps of side n, got ", shape_text(sizes));
    const int64_t map_count = length_of(call, name, -2);
    checked_copies<T>(call, name, {map_count, area}, copies);
    maps = checked_by_frame<int64_t>(call, "maps", {frame_rows});
    tables = {map_count, copies.value_or(1), copies ? map_count * area : 0};
    return {Source::kTable, results.reals<S>(name), nullptr, tables.count * map_count * area,
            results.gradient<T>(name)};
  }

  BoundParameter<S> bind(const Call& call, Results& results, const Parameter& parameter) {
    const char* name = parameter.name;
    if (parameter.source == Source::kIntegerRow) {
      return {parameter.source,
              {},
              checked_by_frame<int64_t>(call, name, {frame_rows}),
              count,
              nullptr};
    }
    if (parameter.typed && call.has("atom_types")) {
      return {Source::kTable, results.reals<S>(name), nullptr, tables.entries(),
              results.gradient<T>(name)};
    }
    const int64_t size = is_per_atom(parameter.source) ? system.frame_atoms : frame_rows;
    checked_by_frame<T>(call, name, {size});
    return {parameter.source, results.reals<S>(name), nullptr, system.frames * size,
            results.gradient<T>(name)};
  }
};

// Each device's listed driver defines this.
template <class S, class Term>
void run_rows(const Call& call, Results& results, const Term& term, const char* rows_name,
              const std::array<Parameter, Term::kParameters>& parameters);

// Sums a term over the rows of an index table.
template <class T, class Term>
void listed(const Call& call, Results& results, const Term& term, const char* rows_name,
            const std::array<Parameter, Term::kParameters>& parameters) {
  with_number<T>(results, [&](auto number) {
    run_rows<decltype(number)>(call, results, term, rows_name, parameters);
  });
}

// A pair formula on the rows of `pairs`, cut off at the call's `cutoff` if it has one.
template <class T, class Formula>
void listed_pairs(const Call& call, Results& results, const Formula& formula,
                  const std::array<Parameter, Formula::kParameters>& parameters) {
  const double cutoff = call.has("cutoff") ? positive_number(call, "cutoff") : kInfinity;
  listed<T>(call, results, ListedPair<T, Formula>{formula, T(square(cutoff))}, "pairs", parameters);
}

}  // namespace torchff::TORCHFF_ISA
