// The kernels of each instruction set that the host has, against plain loops.
#include <catch2/catch.hpp>
#include <dnmf/cpu/products.hpp>
#include <dnmf/cpu/step.hpp>

#include "support/textbook.hpp"

#include <list>

namespace {

using namespace dnmf;
using namespace dnmf::detail;
using test::Matrix, test::tabulate;

template <Scalar T>
constexpr double rounding = sizeof(T) == 4 ? 2e-5 : 1e-12;

std::vector<Isa> runnable() {
  std::vector<Isa> all{Isa::portable, Isa::avx2, Isa::avx512};
  std::erase_if(all, [](Isa isa) { return !can_run(isa); });
  return all;
}

/// Holds copies of matrices, each in an allocation of just its size.
template <Scalar T>
class Arena {
 public:
  DenseView<T> dense(const Matrix& a, Index stride, Axis major = Axis::rows) {
    const Shape lines = major == Axis::rows ? Shape{a.rows, a.cols} : Shape{a.cols, a.rows};
    const DenseView<T> view{held_.emplace_back(lines.rows * stride).data(), lines.rows, lines.cols,
                            stride};
    copy(a.view(), major == Axis::rows ? view : view.transposed());
    return major == Axis::rows ? view : view.transposed();
  }
  DenseView<T> factor(const Matrix& a) { return dense(a, compact(a.cols, sizeof(T))); }

  Batch<T> batch(const Matrix& a, int storage) {
    if (storage == 0) return dense(a, a.cols).as_const();
    if (storage == 1) return dense(a, a.rows + 3, Axis::cols).as_const();
    const auto rows = slots_.emplace_back().sparse({a.rows, a.cols}, a.rows * a.cols);
    Index stored = rows.offsets[0] = 0;
    for_each_entry(a.view(), [&](Index i, Index j, double value) {
      if (value != 0) rows.indices[stored] = j, rows.values[stored++] = value;
      rows.offsets[i + 1] = stored;
    });
    return storage == 2 ? rows.view() : recompress(rows.view(), slots_.emplace_back());
  }

 private:
  std::list<std::vector<T>> held_;
  std::list<BatchSlot<T>> slots_;
};

template <Element T>
Matrix matrix_of(DenseView<T> view) {
  return tabulate(view.rows, view.cols, [&](Index i, Index j) { return view(i, j); });
}

struct Sizes {
  Index rows;
  Index cols;
  Index rank;
};

/// p += product(a, x, y), q += product(aᵀ, y, x) and the loss, all at one set of sizes.
template <Scalar T>
void check_products(Sizes sizes, double beta) {
  const auto [m, n, k] = sizes;
  const Matrix a = test::planted(m, n, 2, m, 0.5), x = test::random_matrix(m, k, 1),
               y = test::random_matrix(n, k, 2);
  const Matrix e = x * transposed(y);
  const Matrix weights =
      tabulate(m, n, [&](Index i, Index j) { return a(i, j) * std::pow(e(i, j), beta - 2); });
  const Matrix powers =
      tabulate(m, n, [&](Index i, Index j) { return std::pow(e(i, j), beta - 1); });
  const Matrix expected_p = weights * y, expected_q = transposed(weights) * x;
  const Product product = beta == 2 ? Product::linear : beta == 1 ? Product::ratio : Product::beta;
  const Index width = product == Product::beta ? padded(k, sizeof(T)) + k : k;
  const double loss = divergence(a, e, beta), of_zeros = divergence(Matrix{m, n}, e, beta);

  for (int storage = 0; storage < 4; ++storage) {
    Arena<T> arena;
    const HostOperands<T> operands{arena.batch(a, storage), arena.factor(x), arena.factor(y)};
    for (const Isa isa : runnable()) {
      INFO(m << " x " << n << ", k " << k << ", beta " << beta << ", storage " << storage
             << ", vectors of " << int(isa));
      CpuProducts<T> products{1 + static_cast<int>((k + storage) % 3), isa};
      const auto p = arena.factor(Matrix{m, width}), q = arena.factor(Matrix{n, width});
      products.run({.loss = {product, beta, 1e-30}, .operands = operands, .p = p, .q = q});
      REQUIRE(distance(matrix_of(p.slice_cols({0, k})), expected_p) < rounding<T>);
      REQUIRE(distance(matrix_of(q.slice_cols({0, k})), expected_q) < rounding<T>);
      if (product == Product::beta) {
        REQUIRE(distance(matrix_of(p.slice_cols({width - k, width})), powers * y) < rounding<T>);
        REQUIRE(distance(matrix_of(q.slice_cols({width - k, width})), transposed(powers) * x) <
                rounding<T>);
      }

      CpuTally tally{3};
      products.run({.loss = {product, beta, 1e-30}, .operands = operands, .measured = &tally});
      const bool skips_zeros = storage >= 2 && product != Product::beta;
      REQUIRE(tally.take() + (skips_zeros ? of_zeros : 0) == Approx(loss).epsilon(rounding<T>));
    }
  }
}

}  // namespace

TEMPLATE_TEST_CASE("Products and losses match plain loops at any rank and size", "", float,
                   double) {
  for (const Index rank : {1, 2, 3, 4, 5, 8, 10, 16, 23, 24, 25, 32, 50, 64, 100, 137}) {
    for (const double beta : {2.0, 1.0, 0.5}) check_products<TestType>({29, 53, rank}, beta);
  }
  for (const Sizes sizes : {Sizes{1, 1, 1},
                            {3, 7, 9},
                            {110, 401, 7},
                            {110, 401, 32},
                            {9, 4203, 4},
                            {205, 5, 70},
                            {1003, 101, 10},
                            {50, 1500, 9}}) {
    for (const double beta : {2.0, 1.0}) check_products<TestType>(sizes, beta);
  }
}

TEMPLATE_TEST_CASE("Narrow integers give the products of their values", "", float, double) {
  using T = TestType;
  const auto [m, n, k] =
      GENERATE(Sizes{3, 7, 2}, Sizes{401, 133, 7}, Sizes{50, 2101, 8}, Sizes{110, 401, 50});
  const NarrowType type = GENERATE(NarrowType::of<std::uint8_t>(), NarrowType::of<std::int16_t>());
  const Index most = type.bytes == 1 ? 256 : 32768;
  const Matrix a =
      tabulate(m, n, [&](Index i, Index j) { return i * j % 3 * (i + 97 * j) % most; });
  const Matrix x = test::random_matrix(m, k, 1), y = test::random_matrix(n, k, 2);
  for (int storage = 0; storage < 4; ++storage) {
    Arena<T> arena;
    const StoredBatch<T> wide = arena.batch(a, storage);
    const T* const values = wide.dense() ? wide.dense()->data : wide.sparse()->values;
    const Index count =
        wide.dense() ? &(*wide.dense())(m - 1, n - 1) + 1 - values : wide.sparse()->entries();
    std::vector<std::byte> integers(count * type.bytes);
    REQUIRE(make_narrow(values, count, type, integers.data()));
    const StoredBatch<T> narrow =
        StoredBatch<T>{wide.batch, {integers.data(), type}}.template widening_to<T>();
    for (const Isa isa : runnable()) {
      for (const Loss loss : {Loss{}, Loss{Product::ratio, 1, 1e-30}}) {
        CAPTURE(m, n, k, storage, isa, loss.beta);
        const auto products_of = [&](const StoredBatch<T>& batch) {
          const auto p = arena.factor(Matrix{m, k}), q = arena.factor(Matrix{n, k});
          CpuProducts<T>{1 + storage % 2, isa}.run(
              {.loss = loss,
               .operands = {batch, arena.factor(x), arena.factor(y)},
               .p = p,
               .q = q});
          return std::pair{matrix_of(p), matrix_of(q)};
        };
        const auto found = products_of(narrow), expected = products_of(wide);
        REQUIRE(distance(found.first, expected.first) < rounding<T>);
        REQUIRE(distance(found.second, expected.second) < rounding<T>);
      }
    }
  }
}

TEST_CASE("A factor too large for the cache gives the same sparse products") {
  check_products<double>({3, 9000, 61}, 2);
}

TEMPLATE_TEST_CASE("Summaries and updates match their formulas at any rank", "", float, double) {
  using T = TestType;
  const Index k = GENERATE(1, 3, 8, 17, 49, 75), m = 101;
  const Matrix x = test::random_matrix(m, k, 1), y = test::random_matrix(130, k, 2);
  const Matrix s = transposed(y) * y, p = test::planted(m, 130, 3, 3) * y, xs = x * s;
  const Penalty penalty{0.1, 0.2};
  const Index fixed = k / 3;
  Matrix descended = x;
  for (Index at = 0; at < m * k; ++at) {
    const Index i = at / k, j = at % k;
    double slope = penalty.l1 + penalty.l2 * descended(i, j) - p(i, j);
    for (Index l = 0; l < k; ++l) slope += descended(i, l) * s(l, j);
    if (j >= fixed)
      descended(i, j) = std::max(0.0, descended(i, j) - slope / (s(j, j) + penalty.l2));
  }
  const Matrix scaled = tabulate(m, k, [&](Index i, Index j) {
    return x(i, j) * (j < fixed ? 1 : p(i, j) / (xs(i, j) + penalty.l1 + penalty.l2 * x(i, j)));
  });

  for (const Isa isa : runnable()) {
    Arena<T> arena;
    Workers workers{1, isa};
    CpuStep<T> step{workers[0]};
    step.context = {.fixed = fixed, .penalty = penalty};
    const auto gram = arena.factor(Matrix{k, k}), sums = arena.factor(Matrix{1, k});
    step.gram(arena.factor(y), gram);
    step.column_sums(arena.factor(y), sums);
    REQUIRE(distance(matrix_of(gram), s) < rounding<T>);
    REQUIRE(distance(matrix_of(sums), tabulate(1, y.rows, [](Index, Index) { return 1; }) * y) <
            rounding<T>);

    const auto by_ratio = arena.factor(x), by_descent = arena.factor(x);
    step.scale_by_ratio(by_ratio, arena.factor(p), gram);
    step.coordinate_sweeps(by_descent, arena.factor(p), gram, 1);
    REQUIRE(distance(matrix_of(by_ratio), scaled) < rounding<T>);
    REQUIRE(distance(matrix_of(by_descent), descended) < 50 * rounding<T>);
  }
}

TEMPLATE_TEST_CASE("The vector logarithm and exponential match the library's", "", float, double) {
  using V = Simd<TestType, 16>;
  const double epsilon = std::numeric_limits<TestType>::epsilon();
  for (int n = -800; n <= 800; ++n) {
    const TestType x = n * 0.1003, power = std::exp(x);
    REQUIRE(Elementary<V>::exp(V::all(x)).v[0] == Approx(power).epsilon(4 * epsilon));
    REQUIRE(Elementary<V>::log(V::all(power)).v[1] == Approx(std::log(power)).epsilon(4 * epsilon));
  }
}

TEST_CASE("Offsets past 32 bits reach the right entries") {
  // Only the pages that are touched take memory.
  const Index far = (Index{1} << 32) + 8;
  const Storage values{(far + 8) * 4}, indices{(far + 8) * 4};
  Arena<float> arena;
  const Matrix y = test::random_matrix(2, 3, 1), a{2, 2, {1, 2, 3, 4}};
  const DenseView<float> dense{values.as<float>(), 2, 2, far};
  copy(a.view(), dense);
  indices.as<SparseIndex>()[far + 1] = 1;
  const std::array<Index, 3> offsets{far, far, far + 2};
  const SparseView<float> sparse{2, 2, offsets.data(), indices.as<SparseIndex>(),
                                 values.as<float>()};

  const auto product = [&](const Batch<float>& batch) {
    const auto p = arena.factor(Matrix{2, 3});
    CpuProducts<float>{2}.multiply(batch, arena.factor(y), p);
    return matrix_of(p);
  };
  REQUIRE(distance(product(dense.as_const()), a * y) < 1e-6);
  REQUIRE(distance(product(sparse), Matrix{2, 2, {0, 0, 3, 4}} * y) < 1e-6);
}
