// Plans and forecasts, from sizes alone and against runs.
#include <catch2/catch.hpp>
#include <dnmf/matrix/wrap.hpp>
#include <dnmf/rules/extrapolated.hpp>
#include <dnmf/rules/hals.hpp>
#include <dnmf/rules/mu_kl.hpp>
#include <dnmf/solve/factorize.hpp>
#include <dnmf/solve/forecast.hpp>

#include "support/cases.hpp"

namespace {

using namespace dnmf;
using Catch::Contains;
using test::world;

const Machine gpu{.resources = {.lanes = 3, .device_memory = 1_GiB}};

Forecast capped(const JobSizes& job, Index cap, const Machine& machine = {}) {
  return forecast(job, Hals{}, machine, AutoPartition{}, AutoBatcher{{.memory = cap}});
}

}  // namespace

TEST_CASE("A plan stays under its cap, or names the least cap that would do") {
  std::mt19937 random{5};
  const auto up_to = [&](double most) {
    return static_cast<Index>(std::pow(most, std::uniform_real_distribution{}(random)));
  };
  int refused = 0;
  for (int trial = 0; trial < 200; ++trial) {
    const JobSizes job{.shape = {up_to(1e7), up_to(1e6)},
                       .rank = up_to(200),
                       .density = trial % 2 == 0 ? std::optional{0.01} : std::nullopt,
                       .streamed = true};
    const Machine machine = trial % 3 == 0 ? gpu : Machine{.resources = {.threads = 4}};
    const auto used = [&](Index cap) {
      const Plan plan = capped(job, cap, machine).plan;
      return trial % 3 == 0 ? plan.device_bytes : plan.host_bytes;
    };
    Index cap = up_to(1e9);
    INFO(job.shape << ", k " << job.rank << ", cap " << cap << ", trial " << trial);
    try {
      used(cap);
    } catch (const Error& error) {
      const std::string message = error.what(), before = "would do is ";
      REQUIRE_THAT(message, Contains(before));
      cap = 1_KiB * std::stoll(message.substr(message.find(before) + before.size()));
      REQUIRE_THROWS(used(std::max<Index>(cap - 1_KiB, 1)));
      ++refused;
    }
    REQUIRE(used(cap) <= cap);
  }
  REQUIRE(refused > 20);
  REQUIRE(refused < 180);
}

TEST_CASE("The automatic grid is the one that sends least") {
  for (const Shape shape : {Shape{1'000'000, 1000}, {1000, 1'000'000}, {40'000, 30'000}}) {
    const JobSizes job{.shape = shape, .rank = 16, .processes = 12};
    const double chosen = forecast(job, MuKl{}, {}).bytes_sent;
    for (const int rows : {1, 2, 3, 4, 6, 12}) {
      REQUIRE(chosen <= forecast(job, MuKl{}, {}, GridPartition{rows, 12 / rows}).bytes_sent);
    }
  }
  REQUIRE(forecast({.shape = {40'000, 30'000}, .rank = 16, .processes = 12}, MuKl{}, {}).grid ==
          Grid{4, 3});
}

TEST_CASE("A forecast's bytes read and sent are those of a run") {
  const int processes = world().size();
  const test::Matrix a = test::planted(48, 24, 3, 1);
  for (const AnyBatcher& batcher :
       {AnyBatcher{ColinearBatcher{{.batches = 3}}}, AnyBatcher{OrthogonalBatcher{{.batches = 3}}},
        AnyBatcher{TiledBatcher{{.batches = 3}}}}) {
    const auto streamed =
        test::distribute<double>(a, test::Storage::streamed_dense, test::row_grid());
    const auto after = [&](Index iterations) {
      return factorize(streamed, Hals{}, batcher,
                       {.rank = 5, .iterations = iterations, .tolerance = 0})
          .activity;
    };
    const Activity few = after(2), more = after(7);
    const JobSizes job{
        .shape = {48, 24}, .rank = 5, .processes = processes, .scalar_bytes = 8, .streamed = true};
    const Forecast cost = forecast(job, Hals{}, {}, RowPartition{}, batcher);
    REQUIRE(more.bytes_read - few.bytes_read == Approx(5 * cost.bytes_read));
    REQUIRE((more.bytes_reduced - few.bytes_reduced) * 2.0 * (processes - 1) / processes ==
            Approx(5 * cost.bytes_sent));
  }
}

TEST_CASE("Wrapped narrow integers are fitted as their values are, under any batcher") {
  const Shape mine{world().rank() == 1 ? 0 : 21, 70};
  std::vector<std::uint16_t> values(mine.size());
  std::vector<Index> offsets(mine.rows + 1);
  std::vector<SparseIndex> indices(mine.size());
  for (Index n = 0; n < mine.size(); ++n) {
    values[n] = static_cast<std::uint16_t>(detail::scramble(n + 5000 * world().rank()));
    indices[n] = static_cast<SparseIndex>(n % mine.cols);
    offsets[n / mine.cols + 1] = n + 1;
  }
  const std::vector<double> wide(values.begin(), values.end());
  const Options options{.rank = 3, .iterations = 4, .tolerance = 0};
  const auto expected =
      factorize(wrap(world(), DenseView{wide.data(), mine.rows, mine.cols}), Hals{}, options);
  const SparseView sparse{mine.rows, mine.cols, offsets.data(), indices.data(), values.data()};
  for (const auto& narrow :
       {wrap<RowPartition, double>(world(), DenseView{values.data(), mine.rows, mine.cols}),
        wrap<RowPartition, double>(world(), sparse)}) {
    for (const AnyBatcher& batcher :
         {AnyBatcher{AutoBatcher{}}, AnyBatcher{OrthogonalBatcher{{.batches = 3}}},
          AnyBatcher{TiledBatcher{{.batches = 3}}}}) {
      const auto found = factorize(narrow, Hals{}, batcher, options);
      REQUIRE(distance(test::whole(found.h), test::whole(expected.h)) < 1e-10);
      REQUIRE(found.activity.bytes_read == 0);
    }
  }
}

TEST_CASE("Tiles of a streamed sparse matrix cost two reads of its entries, however many") {
  // The steps from line to line take one byte or two, and the long row exceeds any one tile.
  const test::Matrix a = test::tabulate(1200, 300, [](Index i, Index j) {
    return i == 7 || (i * 31 + j * j) % 997 == 0 ? 1 + (i + j) % 5 : 0;
  });
  const auto fit = [&](test::Storage storage, Index iterations) {
    return factorize(test::distribute<double>(a, storage, test::row_grid()), Hals{},
                     TiledBatcher{{.batches = 9}},
                     {.rank = 2, .iterations = iterations, .tolerance = 0});
  };
  const auto few = fit(test::Storage::streamed_csr, 1), more = fit(test::Storage::streamed_csr, 2);
  REQUIRE(distance(test::whole(more.h), test::whole(fit(test::Storage::csr, 2).h)) < 1e-12);
  Index entries = 0;
  detail::for_each_entry(a.view(), [&](Index, Index, double value) { entries += value != 0; });
  const Index read = detail::sum_of(world(), more.activity.bytes_read - few.activity.bytes_read);
  REQUIRE(read == Approx(2 * 13 * entries).epsilon(0.02));
}

TEST_CASE("Time follows the roofline: bandwidth at a low rank, arithmetic at a high one") {
  const Machine machine{.flops = 1e12, .memory_bandwidth = 1e10};
  const auto seconds = [&](Index rank, bool streamed = false) {
    return forecast({.shape = {100'000, 100'000}, .rank = rank, .streamed = streamed}, Hals{},
                    machine)
        .seconds_per_iteration;
  };
  REQUIRE(seconds(2) == Approx(4e10 / 1e10).epsilon(0.01));
  REQUIRE(seconds(1024) == Approx(4 * 1e10 * 1024 / 1e12).epsilon(0.05));
  REQUIRE(seconds(2, true) == Approx(4 + 4e10 / machine.disk_bandwidth).epsilon(0.01));
}

TEST_CASE("Factors that outweigh their matrix are held in three times their size") {
  const JobSizes job{.shape = {30'000'000, 20'000'000}, .rank = 4, .density = 5e-8};
  for (const int threads : {1, 2, 4, 64}) {
    const Plan plan = forecast(job, Extrapolated{Hals{}}, {.resources = {.threads = threads}}).plan;
    REQUIRE(plan.host_bytes <= 3 * 50'000'000 * job.rank * job.scalar_bytes);
    REQUIRE(!plan.x_spilled);
  }
}

TEST_CASE("Exabytes are planned without overflow, and nonsense is refused") {
  const JobSizes vast{
      .shape = {2'890'000'000'000, 1'050'000}, .rank = 8, .density = 1e-6, .processes = 24576};
  const Forecast cost = forecast(vast, Hals{}, gpu);
  const double rows = 2.89e12 / 24576;
  REQUIRE(cost.peak_bytes == Approx(rows * (8 + 1.05 * 8 + 32)).epsilon(0.1));
  REQUIRE(cost.plan.device_bytes <= 1_GiB);

  REQUIRE_THROWS_WITH(forecast({.shape = {5, 5}}, Hals{}, {}), Contains("rank"));
  REQUIRE_THROWS_WITH(forecast({.shape = {5, 0}, .rank = 1}, Hals{}, {}), Contains("entries"));
  REQUIRE_THROWS_WITH(forecast({.shape = {5, 5}, .rank = 1, .density = 2}, Hals{}, {}),
                      Contains("density"));
}
