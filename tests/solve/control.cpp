// Starting, stopping, refusing, streaming and resuming.
#include <catch2/catch.hpp>
#include <dnmf/dnmf.hpp>

#include "support/cases.hpp"

#include <sys/resource.h>

#include <csignal>

namespace {

using namespace dnmf;
using Catch::Contains;
using test::Matrix, test::Storage, test::whole, test::world;

AnyMatrix<double> by_rows(const Matrix& a, Storage storage = Storage::row_major) {
  return test::distribute<double>(a, storage, test::row_grid());
}

AnyMatrix<double> by_columns(const Matrix& a, Storage storage = Storage::row_major) {
  return test::distribute<double>(a, storage, {1, world().size()});
}

void require_same(const Factorization<double>& found, const Factorization<double>& expected) {
  REQUIRE(distance(whole(found.w), whole(expected.w)) < 1e-8);
  REQUIRE(distance(whole(found.h), whole(expected.h)) < 1e-8);
  REQUIRE(found.iterations == expected.iterations);
}

/// Entry (i, j) is a function of its place. The last process's reads fail after a while.
class Formula final : public BatchSource<double> {
 public:
  explicit Formula(Index good_reads = -1) : good_reads_(good_reads) {}
  static double at(Index i, Index j) { return 1 + (i % 7) * (j % 5) + 0.01 * ((i + j) % 3); }

  Batch<double> read(Block block, BatchSlot<double>& slot) override {
    if (good_reads_-- == 0 && world().rank() == world().size() - 1)
      throw std::runtime_error("the tape snapped");
    const auto out = slot.dense(block.shape());
    detail::for_each_entry(out, [&](Index i, Index j, double) {
      out(i, j) = at(block.rows.begin + i, block.cols.begin + j);
    });
    return out.as_const();
  }

 private:
  Index good_reads_;
};

Options stopping_at(Index iteration, const test::Folder& folder, Options options) {
  options.checkpoints.folder = folder.path();
  options.progress = [iteration](const Progress& now) { return now.iteration < iteration; };
  return options;
}

Options resuming(const test::Folder& folder, Options options) {
  options.checkpoints = {.folder = folder.path(), .resume = true};
  return options;
}

/// Collective.
void flip_byte(const std::filesystem::path& path, Index at) {
  detail::together(world(), [&] {
    if (world().rank() != 0) return;
    const auto file = detail::File::join(path);
    char byte = 0;
    file.read(at < 0 ? file.size() + at : at, &byte, 1);
    byte ^= 1;
    file.write(at < 0 ? file.size() + at : at, &byte, 1);
  });
}

TEST_CASE("scikit-learn's test stops at the same iteration in any layout") {
  const Matrix a = test::planted(40, 30, 5, 2);
  const Options options{.rank = 3, .tolerance = 1e-3, .stop_test = StopTest::scikit_learn};
  const auto expected = factorize(by_rows(a), Hals{}, options);
  CHECK(expected.stop_reason == StopReason::converged);
  CHECK(factorize(by_columns(a, Storage::csc), Hals{}, options).iterations == expected.iterations);
  CHECK(factorize(by_rows(a), MuKl{}, options).iterations ==
        factorize(by_columns(a, Storage::csc), MuKl{}, options).iterations);
  CHECK_THROWS_WITH(factorize(by_rows(a), Hals{2}, options), Contains("scikit-learn"));
}

}  // namespace

TEST_CASE("A bad entry is refused on every process, with its place") {
  const auto [value, word] = GENERATE(
      table<double, const char*>({{-1, "negative"}, {NAN, "NaN"}, {HUGE_VAL, "infinite"}}));
  Matrix a = test::planted(40, 30, 2, 1);
  a(37, 28) = value;
  for (const test::Case& in : test::some_cases(6, 1)) {
    REQUIRE_THROWS_WITH(
        factorize(test::distribute<float>(a, in.storage, in.grid), Hals{}, {.rank = 2}),
        Contains(word) && Contains("row 38, column 29"));
  }
}

TEST_CASE("Options that make no sense are refused") {
  const Matrix dense = test::planted(12, 9, 2, 1), small = test::random_matrix(12, 3, 1);
  const auto a = by_rows(dense);
  const auto refused = [&](const Options& options, const char* words) {
    REQUIRE_THROWS_WITH(factorize(a, Hals{}, options), Contains(words));
  };
  refused({}, "rank");
  refused({.rank = 2, .iterations = -1}, "iterations");
  refused({.rank = 2, .tolerance = NAN}, "tolerance");
  refused({.rank = 2, .start_w = small.view()}, "12 x 2");
  refused({.rank = 2, .fixed_h = 1}, "fixed components of H");
  refused({.rank = 2, .restarts = 0}, "restarts");
  refused({.rank = 2, .penalty_h = {-1, 0}}, "L1");
  refused({.rank = 2, .missing = true}, "MuBeta");
  refused({.rank = 2, .holdout_fold = 10}, "fold");
  refused({.rank = 2, .start = Start::nndsvd, .holdout_fold = 1}, "held-out");
  REQUIRE_THROWS_WITH(factorize(by_rows(Matrix{5, 5}), Hals{}, {.rank = 1}), Contains("zero"));
  for (const Storage storage : {Storage::row_major, Storage::csr}) {
    const Matrix holed{2, 2, {1, 2, 3, 0}};
    REQUIRE_THROWS_WITH(factorize(by_columns(holed, storage), MuBeta{0}, {.rank = 1}),
                        Contains("row 2, column 2"));
  }
}

TEST_CASE("A read that fails on one process in mid-run is raised on all") {
  for (const AnyBatcher& batcher :
       std::vector<AnyBatcher>{ColinearBatcher{{.batches = 3}}, OrthogonalBatcher{{.batches = 3}},
                               TiledBatcher{{.batches = 3}}}) {
    const auto a = stream<double, RowPartition>(world(), {40, 30}, std::make_shared<Formula>(8));
    REQUIRE_THROWS_WITH(factorize(a, MuKl{}, batcher, {.rank = 2}), Contains("the tape snapped"));
  }
}

TEST_CASE("A run stops on its tolerance, its count or its callback") {
  const auto a = by_rows(test::planted(40, 30, 3, 2));
  const auto converged = factorize(a, Hals{}, {.rank = 3, .tolerance = 1e-4});
  REQUIRE(converged.stop_reason == StopReason::converged);
  REQUIRE(converged.loss <
          1.01 * factorize(a, Hals{}, {.rank = 3, .iterations = 500, .tolerance = 0}).loss);

  const auto counted = factorize(a, Hals{}, {.rank = 3, .iterations = 25, .tolerance = 0});
  REQUIRE(counted.stop_reason == StopReason::iterations);
  REQUIRE(counted.history.size() == 3);
  REQUIRE(counted.history.back().iteration == 25);

  Options options{.rank = 3, .tolerance = 0};
  if (world().rank() == world().size() - 1)
    options.progress = [](const Progress& now) { return now.iteration < 30; };
  const auto stopped = factorize(a, Hals{}, options);
  REQUIRE(stopped.stop_reason == StopReason::stopped);
  REQUIRE(stopped.iterations == 30);
}

TEST_CASE("An exact fit in float stops near the limit of its precision") {
  const Matrix exact = test::random_matrix(40, 2, 1) * test::random_matrix(2, 30, 2);
  const auto fit = factorize(test::distribute<float>(exact, Storage::row_major, test::row_grid()),
                             Extrapolated<Hals>{}, {.rank = 2});
  REQUIRE(fit.stop_reason == StopReason::converged);
  REQUIRE(fit.relative_error < 1e-5);
}

TEST_CASE("One plan gives the same bits, and the caller's floating-point mode is kept") {
  const auto a = by_rows(test::planted(200, 60, 3, 3, 0.3), Storage::csr);
  const auto run = [&] {
    return whole(factorize(Cpu{{2}}, a, MuKl{}, {.rank = 5, .iterations = 20}).w).values;
  };
  REQUIRE(run() == run());
  const volatile double least = std::numeric_limits<double>::min();
  REQUIRE(least / 2 > 0);
}

TEST_CASE("A wrapped buffer is used in place, in either order and with any leading dimension") {
  const Matrix a = test::planted(21, 14, 3, 4);
  const Options options{.rank = 3, .iterations = 5};
  const Matrix turned = transposed(a);
  const int rank = world().rank(), size = world().size();
  const Range mine = rank == 0 && size > 1
                         ? Range{}
                         : detail::even_part(14, std::max(size - 1, 1), std::max(rank - 1, 0));
  for (const auto view : {a.view(), turned.view().transposed()}) {
    const auto wrapped = wrap<ColumnPartition>(world(), view.slice_cols(mine));
    REQUIRE(wrapped.local().view().data == view.slice_cols(mine).data);
    require_same(factorize(wrapped, MuKl{}, options), factorize(by_rows(a), MuKl{}, options));
  }
  const std::array<Index, 2> offsets{0, 2};
  const std::array<SparseIndex, 2> falling{1, 0};
  REQUIRE_THROWS_WITH(
      wrap(world(), SparseView{1, 2, offsets.data(), falling.data(), a.values.data()}),
      Contains("must rise"));
}

TEST_CASE("A streamed matrix is read once an iteration, however many runs share it") {
  const auto a = stream<double, RowPartition>(world(), {60, 30}, std::make_shared<Formula>());
  const Index block_bytes = 8 * a.block().shape().size();
  for (const Index restarts : {1, 8}) {
    const Options options{.rank = 2, .iterations = 12, .tolerance = 0, .restarts = restarts};
    // One more read checks the entries and one measures the final loss. With H in the batches, one
    // more begins the run.
    REQUIRE(factorize(a, Hals{}, ColinearBatcher{{.batches = 4}}, options).activity.bytes_read ==
            14 * block_bytes);
    REQUIRE(factorize(a, Hals{}, OrthogonalBatcher{{.batches = 4}}, options).activity.bytes_read ==
            15 * block_bytes);
  }
}

TEST_CASE("Ever smaller caps keep batches, stream, spill and tile, with one result") {
  const Index size = 900;
  const auto a = stream<double, RowPartition>(world(), {size * world().size(), size},
                                              std::make_shared<Formula>());
  const Options options{.rank = 40, .iterations = 1, .tolerance = 0};
  const auto capped = [&](Index memory) {
    return factorize(Cpu{{1}}, a, MuFrobenius{}, AutoBatcher{{.memory = memory}}, options);
  };
  const auto kept = capped(1_GiB), streamed = capped(3_MiB), spilled = capped(1100_KiB);
  REQUIRE(kept.activity.bytes_read == 2 * 8 * size * size);  // to check it, and to keep it
  REQUIRE(streamed.plan.batches > 2);
  REQUIRE(spilled.plan.x_spilled);
  REQUIRE(spilled.plan.host_bytes <= 1100_KiB);
  require_same(streamed, kept);
  require_same(spilled, kept);
  REQUIRE_THROWS_WITH(capped(1_KiB), Contains("the least that would do"));
}

TEST_CASE("Restarts keep the best of their starts") {
  const auto a = by_rows(test::planted(40, 30, 8, 5));
  const Options one{.rank = 6, .iterations = 20, .tolerance = 0};
  Options many = one;
  many.restarts = 12;
  REQUIRE(factorize(a, MuFrobenius{}, many).loss < factorize(a, MuFrobenius{}, one).loss);
}

TEST_CASE("Normalising keeps the product, and dead components are reported") {
  const auto a = by_columns(test::planted(20, 15, 3, 6));
  Matrix w = test::random_matrix(20, 4, 1);
  for (Index i = 0; i < w.rows; ++i) w(i, 1) = 0;
  Options options{.rank = 4, .iterations = 10, .start_w = w.view()};
  const auto plain = factorize(a, MuKl{}, options);
  options.normalize = true;
  const auto fit = factorize(a, MuKl{}, options);
  REQUIRE(plain.dead_components == std::vector<Index>{1});
  REQUIRE(fit.dead_components == std::vector<Index>{3});
  const Matrix h = whole(fit.h), sizes = transposed(whole(fit.w)) * whole(fit.w);
  REQUIRE(distance(whole(fit.w) * h, whole(plain.w) * whole(plain.h)) < 1e-12);
  REQUIRE((h * transposed(h))(2, 2) == Approx(1));
  REQUIRE((sizes(0, 0) >= sizes(1, 1) && sizes(1, 1) >= sizes(2, 2)));
}

TEST_CASE("transform recovers the coefficients of new rows") {
  const Matrix w = test::random_matrix(25, 3, 1), h = test::planted(3, 20, 3, 2);
  for (const auto& a : {by_rows(w * h), by_columns(w * h, Storage::csc)}) {
    const auto fit = transform(a, h.view(), Bpp{});
    REQUIRE(distance(whole(fit.w), w) < 1e-8);
    REQUIRE(whole(fit.h).values == h.values);
  }
}

TEST_CASE("A stopped run resumes in another layout and ends as an unbroken one") {
  const Matrix a = test::planted(31, 23, 4, 7, 0.7);
  const Options options{.rank = 4, .iterations = 55, .tolerance = 0, .restarts = 3};
  const auto expected = factorize(by_rows(a), Extrapolated<Hals>{}, options);
  for (const test::Case& in : test::some_cases(4, 8)) {
    const test::Folder folder;
    factorize(test::distribute<double>(a, in.storage, in.grid), Extrapolated<Hals>{}, in.batcher,
              stopping_at(30, folder, options));
    const auto resumed = factorize(by_columns(a), Extrapolated<Hals>{}, resuming(folder, options));
    REQUIRE(resumed.resumed_from == 30);
    require_same(resumed, expected);
  }
}

TEST_CASE("A damaged checkpoint gives way to the one before, and a foreign one is refused") {
  Matrix values = test::planted(31, 23, 4, 9);
  const auto a = by_rows(values);
  const Options options{.rank = 4, .iterations = 40, .tolerance = 0};
  const test::Folder folder;
  REQUIRE_FALSE(factorize(a, MuKl{}, resuming(folder, options)).resumed_from);
  factorize(a, MuKl{}, stopping_at(10, folder, options));
  factorize(a, MuKl{}, stopping_at(20, folder, options));

  REQUIRE_THROWS_WITH(factorize(a, Hals{}, resuming(folder, options)), Contains("other settings"));
  values(3, 4) += 1e-9;
  REQUIRE_THROWS_WITH(factorize(by_rows(values), MuKl{}, resuming(folder, options)),
                      Contains("another input"));

  const Index byte = GENERATE(0, 9, 17, 60, 90, -1);
  flip_byte(folder / "checkpoint.dnmf", byte);
  const auto resumed = factorize(a, MuKl{}, resuming(folder, options));
  REQUIRE(resumed.resumed_from == 10);
  require_same(resumed, factorize(a, MuKl{}, options));
  flip_byte(folder / "checkpoint.previous.dnmf", byte);
  REQUIRE_THROWS_WITH(factorize(a, MuKl{}, resuming(folder, options)), Contains("damaged"));
}

TEST_CASE("A checkpoint that can't be written fails the run and harms no earlier one") {
  const auto a = by_rows(test::planted(31, 23, 4, 9));
  const Options options{.rank = 4, .iterations = 40, .tolerance = 0};
  const test::Folder folder;
  factorize(a, MuKl{}, stopping_at(10, folder, options));

  rlimit usual{};
  ::getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit full_disk{500, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  ::setrlimit(RLIMIT_FSIZE, &full_disk);
  detail::PendingError failure;
  failure.attempt([&] { factorize(a, MuKl{}, stopping_at(20, folder, options)); });
  ::setrlimit(RLIMIT_FSIZE, &usual);

  REQUIRE_THROWS_WITH(failure.raise_together(world()), Contains("can't write"));
  REQUIRE(factorize(a, MuKl{}, resuming(folder, options)).resumed_from == 10);
}
