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

}  // namespace torchff::TORCHFF_ISA
