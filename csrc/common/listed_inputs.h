// The arguments of a listed operator, checked and bound to a term's parameters.
#pragma once

#include <array>

#include "common/checks.h"
#include "common/pair.h"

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

template <class T>
struct BoundParameter {
  Source source;
  const T* values;
  const int64_t* integers;
  int64_t size;
  T* gradient;  // null if not wanted

  // For a parameter of two atoms: the pair's value, and its derivative for that of one of them.
  TORCHFF_INLINE T combined(const int64_t* atoms) const {
    return combine_shares(source, to_share(source, values[atoms[0]]),
                          to_share(source, values[atoms[1]]));
  }
  TORCHFF_INLINE T chain(T derivative, int64_t own, int64_t other) const {
    return split_derivative(source, derivative, to_share(source, values[other])) *
           share_derivative(source, to_share(source, values[own]));
  }
};

template <class T, class Term>
struct ListedInputs {
  System<T> system;
  const int64_t* rows;
  int64_t count;
  const int64_t* shifts;  // lattice vectors to add to each link, in place of the nearest image
  const int64_t* types;
  int64_t type_count = 0;
  BoundParameter<T> parameters[Term::kParameters];
  T *d_coords, *d_box;

  ListedInputs(const Call& call, Results& results, const char* rows_name,
               const std::array<Parameter, Term::kParameters>& declared)
      : system(checked_system<T>(call)),
        rows(checked<int64_t>(call, rows_name, {kAny, Term::kAtoms})),
        count(length_of(call, rows_name)),
        shifts(checked_or_null<int64_t>(call, "shifts", {count, 3})),
        types(checked_or_null<int64_t>(call, "atom_types", {system.atoms})),
        d_coords(results.gradient<T>("coords")),
        d_box(results.gradient<T>("box")) {
    if (!system.box) shifts = nullptr;
    for (int k = 0; k < Term::kParameters; ++k) parameters[k] = bind(call, results, declared[k]);
  }

  static TORCHFF_INLINE bool is_padding(const int64_t* atoms) {
    return Term::kAllowsPadding && (atoms[0] | atoms[1]) < 0;
  }

  TORCHFF_INLINE int64_t table_index(const int64_t* atoms) const {
    return types[atoms[0]] * type_count + types[atoms[1]];
  }

 private:
  BoundParameter<T> bind(const Call& call, Results& results, const Parameter& parameter) {
    const char* name = parameter.name;
    if (parameter.source == Source::kIntegerRow) {
      return {parameter.source, nullptr, checked<int64_t>(call, name, {count}), count, nullptr};
    }
    if (parameter.typed && call.has("atom_types")) {
      if (type_count == 0) type_count = checked_table_size(call, name);
      return {Source::kTable, checked<T>(call, name, {type_count, type_count}), nullptr,
              square(type_count), results.gradient<T>(name)};
    }
    const int64_t size = is_per_atom(parameter.source) ? system.atoms : count;
    return {parameter.source, checked<T>(call, name, {size}), nullptr, size,
            results.gradient<T>(name)};
  }
};

// Each device's listed driver defines this.
template <class T, class Term>
void listed(const Call& call, Results& results, const Term& term, const char* rows_name,
            const std::array<Parameter, Term::kParameters>& parameters);

// A pair formula on the rows of `pairs`, cut off at the call's `cutoff` if it has one.
template <class T, class Formula>
void listed_pairs(const Call& call, Results& results, const Formula& formula,
                  const std::array<Parameter, Formula::kParameters>& parameters) {
  const double cutoff = call.has("cutoff") ? positive_number(call, "cutoff") : kInfinity;
  listed<T>(call, results, ListedPair<T, Formula>{formula, T(square(cutoff))}, "pairs", parameters);
}

}  // namespace torchff::TORCHFF_ISA
