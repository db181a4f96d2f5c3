// Matching two inputs by their labels.
#include <dnmf/prepare/match.hpp>

#include <catch2/catch.hpp>

#include "support/world.hpp"

namespace {

using namespace dnmf;
using namespace dnmf::detail;
using Catch::Matchers::Contains;
using Lines = std::vector<Index>;
using Words = std::vector<std::string>;

LabelledLines named(const std::string& name, const Words& labels) {
  return {name, std::ssize(labels), [labels](Range some) {
            return Words{labels.begin() + some.begin, labels.begin() + some.end};
          }};
}

Match match(const Words& mine, const Words& theirs, const MatchRules& rules = {}) {
  return match_lines(named("the input", mine), named("the model", theirs), rules);
}

Lines lines_of(const Picks& picks) {
  Lines lines;
  while (std::ssize(lines) < picks.size()) lines.push_back(picks[std::ssize(lines)]);
  return lines;
}

}  // namespace

TEST_CASE("Lines are matched by name, and the remark says how many are shared") {
  const Match found = match({"d", "x", "a", "-b"}, {"a", "'-b", "c", "d", "e"});
  CHECK(lines_of(found.mine) == Lines{0, 2, 3});
  CHECK(lines_of(found.theirs) == Lines{3, 0, 1});
  CHECK_THAT(found.remark, Contains("the 3 that the input (4) and the model (5) share"));
  CHECK(found.warns);
  CHECK_FALSE(match({"b", "a"}, {"a", "b", "c"}).warns);
  CHECK(match({"b", "a"}, {"a", "b", "c"}, {.needed = Picks{3}}).warns);
  CHECK_FALSE(match({"b", "c", "a"}, {"a", "b"}, {.needed = Picks{2}}).warns);
}

TEST_CASE("A repeated label is refused only where it leaves a match in doubt") {
  CHECK(match({"a", "b", "a"}, {"a", "b", "a"}).theirs.is_all());
  CHECK(lines_of(match({"x", "b", "x", "a"}, {"a", "b"}).theirs) == Lines{1, 0});
  CHECK_THROWS_WITH(match({"b", "a", "a"}, {"a", "b"}),
                    Contains("'a' is repeated in the input, at columns 2 and 3"));
  CHECK_THROWS_WITH(match({"b", "a"}, {"a", "b", "a"}),
                    Contains("'a' is repeated in the model, at columns 1 and 3"));
  const Picks only_b = Picks::where(3, {}, [](Index line) { return line == 1; });
  CHECK(lines_of(match({"b", "a", "a"}, {"a", "b", "a"}, {.needed = only_b}).mine) == Lines{0});
}

TEST_CASE("Too few shared labels are refused") {
  CHECK_THROWS_WITH(match({"A", "B"}, {"a", "b"}), Contains("only 0") && Contains("'A' and 'a'"));
  CHECK_THROWS_WITH(match({"a", "p", "q", "r", "s"}, {"a", "b", "c", "d", "e"}),
                    Contains("only 1"));
  CHECK_THROWS_WITH(match({"a", "b", "p"}, {"a", "b", "c"}, {.fewest = 3}), Contains("only 2"));
}

TEST_CASE("Lines without names are matched by position") {
  CHECK(match_lines({"A", 2}, named("B", {"a", "b"}), {}).theirs.is_all());
  CHECK_THROWS_WITH(match_lines({"A", 3}, named("B", {"a", "b"}), {}), Contains("B has 2 columns"));
  for (const Words& mine : {Words{"a", "b", "c"}, Words{"1", "2", "3"}}) {
    const Match found = match(mine, {"0", "1", "2"});
    CHECK((found.mine.is_all() && found.theirs.is_all() && !found.warns));
  }
  CHECK(lines_of(match({"3", "1", "2"}, {"1", "2", "3"}).theirs) == Lines{2, 0, 1});
}

TEST_CASE("More labels than the cap holds are matched through scratch files") {
  if (test::world().size() > 1) return;
  constexpr Index size = 140'001;
  const auto numbered = [](Index stride) -> LabelSource {
    return [stride](Range some) {
      Words labels;
      for (Index n = some.begin; n < some.end; ++n) {
        labels.push_back("g" + std::to_string(n * stride % size));
      }
      return labels;
    };
  };
  const Match found = match_lines({"A", size, numbered(1000)}, {"B", size, numbered(1)},
                                  {.budget = {.memory = 1_MiB}});
  REQUIRE(found.mine.is_all());
  Index wrong = 0;
  for (Index n = 0; n < size; ++n) wrong += found.theirs[n] == n * 1000 % size ? 0 : 1;
  CHECK(wrong == 0);

  const Picks few = Picks::where(size, {}, [](Index line) { return line % 5000 == 7; });
  CHECK(picked_labels(numbered(1), few)({1, 4}) == Words{"g5007", "g10007", "g15007"});
  CHECK(picked_labels({}, few)({0, 2}) == Words{"7", "5007"});
}

TEST_CASE("A factor follows the match") {
  const std::array h{1.0, 2.0, 3.0, 4.0, 5.0, 6.0};
  const Picks theirs = match({"c", "a"}, {"a", "b", "c"}).theirs;
  for (const Axis axis : {Axis::rows, Axis::cols}) {
    const auto turned = [&]<Element T>(DenseView<T> view) {
      return axis == Axis::cols ? view : view.transposed();
    };
    std::array<double, 4> found{};
    picked_factor(turned(DenseView{h.data(), 2, 3}), axis, theirs, {})
        .read(Block::whole({2, 2}), turned(DenseView{found.data(), 2, 2}));
    CHECK(found == std::array{3.0, 1.0, 6.0, 4.0});
  }
}
