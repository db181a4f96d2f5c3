// Pins what came with the consensus, and resumes saved work from version 2 on. The fixtures never
// change; `test_api [write-ensembles]` makes those of the present version in the folder `written`.
#include <catch2/catch.hpp>
#include <dnmf/dnmf.hpp>

#include "pin.hpp"
#include "support/world.hpp"

namespace pins {

using namespace dnmf;
using std::optional, std::vector;

extern const DenseMatrix<float> a;
extern const Selection<float> found;
extern const Consensus<float> agreed;

DNMF_PIN((SelectOptions{.keep_ranks = true, .fixed_w = a, .fixed_h = a}), SelectOptions);
DNMF_PIN(found.candidates, vector<Index>);
DNMF_PIN(consensus(a, Hals{}, 3), Consensus<float>);
DNMF_PIN(consensus(a, Hals{}, 3, {.runs = 20}), Consensus<float>);
DNMF_PIN(consensus(Cpu{}, a, Hals{}, AutoBatcher{}, 3, {.runs = 20}), Consensus<float>);
DNMF_PIN(agreed.fit, optional<Factorization<float>>);
DNMF_PIN(agreed.w_spread, optional<DenseMatrix<float>>);
DNMF_PIN(agreed.h_spread, optional<DenseMatrix<float>>);
DNMF_PIN(agreed.stability[0], double);

}  // namespace pins

namespace {

using namespace dnmf;
using std::filesystem::path;

/// Of rank 2 but for a ripple. The first process has all of it.
DenseMatrix<float> matrix() {
  const DenseBlock<float> mine{{test::world().rank() == 0 ? 12 : 0, 10}};
  const auto entries = mine.mutable_view();
  detail::for_each_entry(entries, [&](Index i, Index j, float) {
    entries(i, j) = 16 * ((i % 4) * (j % 3) + (i % 3) * (j % 2)) + (i * j) % 2;
  });
  return {test::world(), wrap(test::world(), entries).layout(), mine};
}

SelectOptions saving_in(const path& folder) {
  return {.max_rank = 3,
          .runs = 5,
          .iterations = 200,
          .seed = 7,
          .spread = Spread::matrix,
          .runs_at_once = 1,
          .checkpoints = {.folder = folder, .resume = true}};
}

TEST_CASE("A search and a consensus of version 2 or 3 are taken up where they stopped") {
  const char* const version = GENERATE("version_2", "version_3");
  const test::Folder folder;
  detail::together(test::world(), [&] {
    if (test::world().rank() != 0) return;
    copy(path{DNMF_FIXTURES} / version, folder.path(), std::filesystem::copy_options::recursive);
  });
  const auto found = select_rank(matrix(), Hals{}, saving_in(folder / "search"));
  CHECK(found.resumed_runs == 10);
  CHECK(found.rank == 2);
  const auto agreed = consensus(matrix(), Hals{}, 2, saving_in(folder / "consensus"));
  CHECK(agreed.resumed_runs == 2);
  CHECK(agreed.fit->relative_error < 0.02);
}

TEST_CASE("Fixtures of a search and a consensus can be written", "[.][write-ensembles]") {
  SelectOptions options = saving_in("written/search");
  options.progress = [](const SelectProgress& now) { return now.rank < 3; };
  REQUIRE(select_rank(matrix(), Hals{}, options).stopped);
  options = saving_in("written/consensus");
  options.progress = [](const SelectProgress& now) { return now.run < 2; };
  REQUIRE(consensus(matrix(), Hals{}, 2, options).stopped);
}

}  // namespace
