// Compares the SIMD layer with scalar arithmetic and the C library. It needs no torch, so that it
// can be cross-compiled and run on an emulated processor.
#include <cstdio>
#include <random>
#include <vector>

#include "common/cpu/quads.h"
#include "common/cpu/simd_math.h"

namespace {

using namespace torchff::baseline;

int checks = 0, failures = 0;
std::mt19937 generator(0);

template <class T, int L>
struct Suite {
  using N = Pack<T, L>;
  using Values = std::array<T, L>;
  static constexpr double kRounding = std::numeric_limits<T>::epsilon();

  static void expect(const char* name, double found, double expected, double limit = 0) {
    ++checks;
    if (found == expected || std::abs(found - expected) <= limit) return;
    if (std::isnan(found) && std::isnan(expected)) return;
    if (++failures > 20) return;
    std::printf("%s, %d lanes of %d bytes: got %.17g, expected %.17g\n", name, L, int(sizeof(T)),
                found, expected);
  }

  static Values draw(double low, double high) {
    Values values;
    for (T& value : values) value = T(std::uniform_real_distribution<>(low, high)(generator));
    return values;
  }

  // To within `units` of rounding in the result, or in `scale` if that is larger.
  template <class Scalar>
  static void lanes(const char* name, const N& found, const Scalar& scalar, double units = 0,
                    double scale = 0) {
    for (int lane = 0; lane < L; ++lane) {
      const double expected = scalar(lane);
      const double limit = units * kRounding * std::max(std::abs(expected), scale);
      expect(name, found[lane], expected, std::isfinite(limit) ? limit : 0);
    }
  }

  static void arithmetic() {
    const Values a = draw(-50, 50), b = draw(0.01, 50);
    const N x = N::load(a.data()), y = N::load(b.data());
    lanes("+", x + y, [&](int i) { return a[i] + b[i]; });
    lanes("-", x - y, [&](int i) { return a[i] - b[i]; });
    lanes("*", x * y, [&](int i) { return a[i] * b[i]; });
    lanes("/", x / y, [&](int i) { return a[i] / b[i]; });
    lanes("negation", -x, [&](int i) { return -a[i]; });
    lanes("abs", abs(x), [&](int i) { return std::abs(a[i]); });
    lanes("rint", rint(x), [&](int i) { return std::rint(a[i]); });
    lanes("rint of a tie", rint(rint(x) + N(0.5)),
          [&](int i) { return std::rint(std::rint(a[i]) + 0.5); });
    lanes("sqrt", sqrt(y), [&](int i) { return std::sqrt(b[i]); });
    lanes("inverse_sqrt", inverse_sqrt(y), [&](int i) { return 1 / std::sqrt(double(b[i])); }, 2);
    double total = 0;
    for (const T value : b) total += value;
    expect("sum", sum(y), total, L * kRounding * total);
  }

  static void masks() {
    Values a = draw(-1, 1), b = draw(-1, 1);
    a[generator() % L] = std::numeric_limits<T>::quiet_NaN();
    const int tie = generator() % L;
    b[tie] = a[tie];
    const N x = N::load(a.data()), y = N::load(b.data());
    for (int i = 0; i < L; ++i) {
      expect("<", (x < y).bits() >> i & 1, a[i] < b[i]);
      expect("<=", (x <= y).bits() >> i & 1, a[i] <= b[i]);
      expect("bits_at_most", bits_at_most(x, y) >> i & 1, a[i] <= b[i]);
      expect("> and &", ((x > y) & (y > N(0))).bits() >> i & 1, a[i] > b[i] && b[i] > 0);
    }
    expect("spare bits", double((N(0) < N(1)).bits() >> (L - 1)), 1);
    expect("any", any(x > N(2)), false);
    lanes("select", select(x < y, x, y), [&](int i) { return a[i] < b[i] ? a[i] : b[i]; });
    lanes("keep", keep(x > N(0), x), [&](int i) { return a[i] > 0 ? a[i] : 0; });
  }

  static void functions() {
    const Values a = draw(-80, 80), b = draw(-30, 30);
    const N x = N::load(a.data()), y = N::load(b.data());
    lanes("exp", exp(x), [&](int i) { return std::exp(double(a[i])); }, 4);
    lanes("exp far down", exp(x - N(1000)), [](int) { return 0; });
    lanes("exp far up", exp(x + N(1000)), [](int) { return kInfinity; });
    lanes("log", log(exp(x)), [&](int i) { return std::log(double(exp(x)[i])); }, 4);
    N sine, cosine;
    sin_cos(y, sine, cosine);
    lanes("sin", sine, [&](int i) { return std::sin(double(b[i])); }, 4, 1);
    lanes("cos", cosine, [&](int i) { return std::cos(double(b[i])); }, 4, 1);
    lanes("atan2", atan2(y, x), [&](int i) { return std::atan2(double(b[i]), double(a[i])); }, 4);
    lanes("atan2 of nothing", atan2(N(0), N(0)), [](int) { return 0; });
  }

  static void memory() {
    std::vector<T> table(40 + L);
    for (size_t i = 0; i < table.size(); ++i) table[i] = T(i);
    int64_t offsets[L];
    for (int64_t& offset : offsets) offset = generator() % 9 * 4;
    const T* unaligned = table.data() + 1;
    lanes("load", N::load(unaligned), [](int i) { return i + 1; });
    lanes("gather", N::gather(unaligned, offsets), [&](int i) { return offsets[i] + 1; });
    lanes("load_quads", load_quads<L>(unaligned, offsets),
          [&](int i) { return offsets[i / 4] + i % 4 + 1; });
    for (int column = 0; column < 2; ++column) {
      lanes("load_column", load_column<L>(unaligned, offsets, column),
            [&](int i) { return offsets[i / 4] + 4 * column + i % 4 + 1; });
    }
    if constexpr (N::kRegisters >= 4) {
      const Pack<T, 4> sums = sums_of_quarters(N::load(table.data()));
      for (int n = 0, size = L / 4; n < 4; ++n)
        expect("sums_of_quarters", sums[n], size * (n * size + (size - 1) / 2.0));
    }
    lanes("swap_pairs", swap_pairs(N::load(unaligned)), [](int i) { return (i ^ 1) + 1; });
    lanes("repeat_quad", repeat_quad<L>(unaligned), [](int i) { return i % 4 + 1; });

    std::vector<T> found = table, expected = table;
    add_quads(found.data() + 1, offsets, N::load(unaligned));
    N(7).store(found.data() + 39);
    for (int i = 0; i < L; ++i) expected[1 + offsets[i / 4] + i % 4] += T(i + 1);
    std::fill_n(expected.begin() + 39, L, T(7));
    for (size_t i = 0; i < table.size(); ++i) expect("add_quads and store", found[i], expected[i]);
  }

  static void run() {
    for (int round = 0; round < 200; ++round) arithmetic(), masks(), functions(), memory();
  }
};

template <class T>
void run_widths() {
  Suite<T, 4>::run(), Suite<T, 8>::run(), Suite<T, 16>::run();
  if constexpr (8 * kNativeLanes<T> >= 32) Suite<T, 32>::run();  // at most eight registers
}

}  // namespace

int main() {
  run_widths<float>(), run_widths<double>();
  std::printf("%d-byte registers: %d of %d checks failed\n", kRegisterBytes, failures, checks);
  return failures != 0;
}
