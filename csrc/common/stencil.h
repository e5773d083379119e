// One source's sums over its B-spline stencil, as both devices compute them.
//
// Points along z are in the lanes of a `Stencil::Row`. A stencil gives the spline's derivatives
// there, `z(times)`, and at one point of each other axis, `x(times, i)` and `y(times, j)`.
#pragma once

#include "common/jet.h"
#include "common/spline.h"

// A GPU unrolls the loop over a stencil's planes if it knows their number, and otherwise must not.
#ifdef __CUDACC__
#define TORCHFF_UNROLL_PLANES _Pragma("unroll (kOrder == kAnyOrder ? 1 : kOrder)")
#else
#define TORCHFF_UNROLL_PLANES
#endif

namespace torchff::TORCHFF_ISA {

template <int kOrder>
inline constexpr int kStencilLanes = kOrder == 4 ? 4 : 8;

// Calls `add(i, j, row)` with what the source puts on each row.
template <int kOrder, int kRank, class Stencil, class S, class Add>
TORCHFF_INLINE void spread_stencil(const Stencil& stencil, int order, const Jet<S, kRank>& moments,
                                   const Add& add) {
  using Row = typename Stencil::Row;
  Jet<Row, kRank> sheet;  // by the derivatives along x and y
  each_term<kRank>([&](int a, int b, int c) TORCHFF_LAMBDA {
    start_or_add(c == 0, sheet(a, b, 0), stencil.z(c) * Row(moments(a, b, c)));
  });
  TORCHFF_UNROLL_PLANES
  for (int i = 0, planes = point_count<kOrder>(order); i < planes; ++i) {
    Row x[kRank + 1], line[kRank + 1];
    TORCHFF_UNROLL
    for (int a = 0; a <= kRank; ++a) x[a] = stencil.x(a, i);
    each_term<kRank>([&](int a, int b, int c) TORCHFF_LAMBDA {
      if (c == 0) start_or_add(a == 0, line[b], sheet(a, b, 0) * x[a]);
    });
    each_point<kOrder>(order, [&](int j) TORCHFF_LAMBDA {
      Row row = line[0] * stencil.y(0, j);
      TORCHFF_UNROLL
      for (int b = 1; b <= kRank; ++b) row += line[b] * stencil.y(b, j);
      add(i, j, row);
    });
  }
}

// The derivatives along the mesh's axes of the potential whose rows are `load(i, j)`.
template <int kOrder, int kDepth, class S, class Stencil, class Load>
TORCHFF_INLINE Jet<S, kDepth> gather_stencil(const Stencil& stencil, int order, const Load& load) {
  using Row = typename Stencil::Row;
  Jet<Row, kDepth> sheet;
  each_term<kDepth>([&](int a, int b, int c) TORCHFF_LAMBDA {
    if (c == 0) sheet(a, b, 0) = Row(0);
  });
  TORCHFF_UNROLL_PLANES
  for (int i = 0, planes = point_count<kOrder>(order); i < planes; ++i) {
    Row x[kDepth + 1], line[kDepth + 1];
    TORCHFF_UNROLL
    for (int n = 0; n <= kDepth; ++n) x[n] = stencil.x(n, i), line[n] = Row(-0.0);
    each_point<kOrder>(order, [&](int j) TORCHFF_LAMBDA {
      const Row row = load(i, j);
      TORCHFF_UNROLL
      for (int b = 0; b <= kDepth; ++b) line[b] += row * stencil.y(b, j);
    });
    each_term<kDepth>([&](int a, int b, int c) TORCHFF_LAMBDA {
      if (c == 0) sheet(a, b, 0) += line[b] * x[a];
    });
  }
  Jet<S, kDepth> potential;
  each_term<kDepth>([&](int a, int b, int c) TORCHFF_LAMBDA {
    potential(a, b, c) = Stencil::total(sheet(a, b, 0) * stencil.z(c));
  });
  return potential;
}

}  // namespace torchff::TORCHFF_ISA
