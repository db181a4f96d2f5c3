// An application's own decomposition: global numbers, its own sources, and restarts.
#include <catch2/catch.hpp>
#include <dnmf/dnmf.hpp>

#include "support/cases.hpp"

namespace numbered_tests {

using namespace dnmf;
using Catch::Contains;
using test::Matrix, test::whole, test::world;

/// Some rows of a matrix in a shuffled order. The seed also picks how unevenly they are dealt out.
struct Dealt {
  Dealt(const Matrix& a, unsigned seed) {
    std::vector<int> all(a.rows);
    std::iota(all.begin(), all.end(), 0);
    std::mt19937 random{seed};
    std::ranges::shuffle(all, random);
    for (const int id : all) {
      if (static_cast<int>(random() % (seed + 2)) % world().size() == world().rank())
        ids.push_back(id);
    }
    rows = of(a);
  }
  Matrix of(const Matrix& a) const {
    return test::tabulate(std::ssize(ids), a.cols, [&](Index i, Index j) { return a(ids[i], j); });
  }

  std::vector<int> ids;
  Matrix rows;
};

const Options steps{.rank = 3, .iterations = 12, .tolerance = 0};

TEST_CASE("any decomposition gives the fit of the matrix in order, and gets its own rows back") {
  const Matrix a = test::planted(37, 20, 3, 1, 0.5);
  const auto expected = factorize(wrap(SelfCommunicator{}, a.view()), Hals{}, steps);
  const Dealt mine{a, GENERATE(1U, 6U)};
  Matrix own{mine.rows.rows, 3};
  const DenseView<double> to{own.values.data(), own.rows, 3};
  const auto check = [&](const auto& numbered, Axis axis) {
    const auto fit = factorize(numbered, Hals{}, steps);
    const Matrix w = axis == Axis::rows ? whole(fit.w) : transposed(whole(fit.h));
    if (axis == Axis::rows) REQUIRE(distance(w, whole(expected.w)) < 1e-9);
    numbered.copy_own(axis == Axis::rows ? fit.w : fit.h,
                      axis == Axis::rows ? to : to.transposed());
    REQUIRE(own.values == mine.of(w).values);
  };
  check(wrap(world(), mine.rows.view(), RowIds{mine.ids}), Axis::rows);

  const auto by_columns = wrap(world(), mine.rows.view().transposed(), ColumnIds{mine.ids});
  REQUIRE(whole<double>(by_columns).values == transposed(a).values);
  check(by_columns, Axis::cols);

  std::vector<Index> offsets{0};
  std::vector<SparseIndex> indices;
  std::vector<double> values;
  detail::for_each_entry(mine.rows.view(), [&](Index, Index j, double value) {
    if (value > 0) indices.push_back(static_cast<SparseIndex>(j)), values.push_back(value);
    if (j + 1 == a.cols) offsets.push_back(std::ssize(values));
  });
  const SparseView<double> sparse{own.rows, a.cols, offsets.data(), indices.data(), values.data()};
  check(wrap(world(), sparse, RowIds{mine.ids}), Axis::rows);
}

TEST_CASE("a session checkpoints when it is told, and goes on in another decomposition") {
  const test::Folder folder;
  const Matrix before = test::planted(37, 20, 3, 2), after = test::planted(37, 20, 3, 3);
  Dealt first{before, 2};
  const auto a = wrap(world(), first.rows.view(), RowIds{first.ids});
  auto session = open_session(a, Extrapolated<Hals>{}, steps);
  session.step(4);
  std::ranges::copy(first.of(after).values, first.rows.values.begin());
  a.numbering.refresh();
  session.refit();
  session.step(5);
  session.checkpoint(folder.path());
  session.solve();

  const Dealt second{after, 5};
  Options options = steps;
  options.checkpoints = {.folder = folder.path(), .resume = true};
  const auto resumed = factorize(wrap(world(), second.rows.view(), RowIds{second.ids}),
                                 Extrapolated<Hals>{}, options);
  REQUIRE(resumed.resumed_from == 5);
  REQUIRE(distance(whole(resumed.w), whole(session.result().w)) < 1e-9);
}

TEST_CASE("numbers that repeat, or are out of range, are refused on every process") {
  const Matrix two = test::random_matrix(2, 4, 1);
  const int first = 2 * world().rank();
  const auto wrapping = [&](const std::vector<int>& ids) {
    return wrap(world(), two.view(), RowIds{ids});
  };
  REQUIRE_THROWS_WITH(wrapping({first, first == 0 ? 0 : first + 1}),
                      Contains("row 1 (counting from 1) is given twice"));
  REQUIRE_THROWS_WITH(wrapping({first + 1, first + 2}), Contains("1 past the last"));
  REQUIRE_THROWS_WITH(wrapping({world().rank()}), Contains("block is 2 x 4"));
}

TEST_CASE("each process can stream a block of its own size, counted from its own corner") {
  struct Own final : BatchSource<double> {
    explicit Own(Matrix rows) : rows(std::move(rows)) {}
    Batch<double> read(Block block, BatchSlot<double>& /*slot*/) override {
      return rows.view().slice(block);
    }
    Matrix rows;
  };
  const Matrix mine = test::random_matrix(4 + 3 * world().rank(), 9, world().rank());
  const auto streamed =
      stream_own_rows<double>(world(), {mine.rows, 9}, std::make_shared<Own>(mine));
  REQUIRE(distance(whole(factorize(streamed, Hals{}, steps).w),
                   whole(factorize(wrap(world(), mine.view()), Hals{}, steps).w)) < 1e-9);
}

}  // namespace numbered_tests
