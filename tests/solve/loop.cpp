// The loop and the rules against the textbook, in every storage, layout and batching.
#include <catch2/catch.hpp>
#include <dnmf/dnmf.hpp>

#include "support/cases.hpp"

namespace {

using namespace dnmf;
using test::Case, test::Matrix, test::Method;

template <Scalar T = double>
using Rule = detail::RuleFor<Cpu, T>;

struct Model {
  const char* name;
  Rule<> rule;
  Method method;
};

std::vector<Model> textbook_models() {
  return {{"MU, Frobenius", MuFrobenius{}, {}},
          {"MU, KL", MuKl{}, {.beta = 1}},
          {"HALS", Hals{}, {.coordinates = true}},
          {"MU, beta 1.5", MuBeta{1.5}, {.beta = 1.5}}};
}

template <Scalar T = double>
Factorization<T> fit(const Matrix& a, const Case& in, const Rule<T>& rule, const Options& options,
                     int threads = 1) {
  const auto matrix = test::distribute<T>(a, in.storage, in.grid);
  const detail::Job job = detail::job_of(options, rule.traits(1).beta);
  return detail::open_fit<Cpu, T>(Cpu{{threads}}, {matrix, in.batcher}, rule, job)->finish()[0];
}

Case plain_case() { return {"plain", test::Storage::row_major, test::row_grid(), AutoBatcher{}}; }

test::Factors start_for(const Matrix& a, Index rank) {
  return {test::random_matrix(a.rows, rank, 1), test::random_matrix(rank, a.cols, 2)};
}

Options from(const test::Factors& start, const Method& method, Index iterations) {
  return {.rank = start.w.cols,
          .iterations = iterations,
          .tolerance = 0,
          .start_w = start.w.view(),
          .start_h = start.h.view(),
          .fixed_w = method.fixed_w,
          .fixed_h = method.fixed_h,
          .penalty_w = method.penalty_w,
          .penalty_h = method.penalty_h};
}

template <Scalar T>
void require_factors(const Factorization<T>& found, const test::Factors& expected,
                     double within = 1e-9) {
  REQUIRE(distance(test::whole(found.w), expected.w) < within);
  REQUIRE(distance(test::whole(found.h), expected.h) < within);
}

template <Scalar T>
test::Factors factors_of(const Factorization<T>& found) {
  return {test::whole(found.w), test::whole(found.h)};
}

double penalty(const Matrix& factor, Penalty weights) {
  double sum = 0;
  for (const double value : factor.values)
    sum += weights.l1 * value + weights.l2 * value * value / 2;
  return sum;
}

/// Checks the factors, the reported loss and the watched one. `known` is a with NaN where the fit
/// must not look.
void require_textbook(
    const Matrix& a, const Matrix& known, const Model& model, const std::vector<Case>& cases,
    const std::function<void(Options&)>& adjust = [](Options&) {}) {
  const Method& method = model.method;
  const auto start = start_for(a, 5);
  const auto before = textbook_nmf(known, start, method, 3);
  const auto expected = textbook_nmf(known, before, method, 1);
  Options options = from(start, method, 4);
  adjust(options);
  for (const Case& in : cases) {
    INFO(model.name << "; " << in.name);
    const auto found = fit(a, in, model.rule, options, test::world().size() == 1 ? 3 : 1);
    require_factors(found, expected);
    REQUIRE(found.loss ==
            Approx(divergence(known, expected.w * expected.h, method.beta)).epsilon(1e-9));
    if (method.fixed_w == 5 || method.fixed_h == 5) continue;
    const double watched = divergence(known, expected.w * before.h, method.beta) +
                           penalty(expected.w, method.penalty_w) +
                           penalty(before.h, method.penalty_h);
    REQUIRE(found.history.back().loss == Approx(watched).epsilon(1e-9));
  }
}

/// Projected gradient descent, as a user would write it, counting its steps in its state.
struct GradientRule {
  static constexpr auto product = Product::linear;

  Index state_columns(Index /*rank*/) const { return 1; }
  void summary(Step auto& step, ConstFactor auto y, Factor auto s) const { step.gram(y, s); }
  void update(Step auto& step, Factor auto x, ConstFactor auto p, ConstFactor auto s) const {
    const auto state = step.state;
    const StepContext context = step.context;
    step.for_each_row(x.rows, x.cols, [=](Index i, double* next) {
      if (++state(i, 0) != static_cast<double>(context.iteration))
        throw std::logic_error("lost state");
      double trace = 0;
      for (Index j = 0; j < x.cols; ++j) trace += s(j, j);
      for (Index j = 0; j < x.cols; ++j) {
        next[j] = x(i, j) + p(i, j) / trace;
        for (Index l = 0; l < x.cols; ++l) next[j] -= x(i, l) * s(l, j) / trace;
      }
      const double least = 1e-6 * static_cast<double>(context.first_row + i);
      for (Index j = 0; j < x.cols; ++j) x(i, j) = std::max(next[j], least);
    });
  }
};

}  // namespace

TEST_CASE("Each rule follows the textbook in every storage, layout and batching") {
  const Matrix a = test::planted(31, 23, 4, 1, 0.6);
  for (const Model& model : textbook_models()) require_textbook(a, a, model, test::every_case());
}

TEST_CASE("Betas outside 1 to 2 follow the textbook") {
  const Matrix a = test::planted(19, 26, 4, 2);
  for (const double beta : {-1.0, 0.0, 0.5, 3.0}) {
    require_textbook(a, a, {"beta", MuBeta{beta}, {.beta = beta}}, test::some_cases(4, 1));
  }
}

TEST_CASE("Penalties and fixed components follow the textbook") {
  const Matrix a = test::planted(31, 23, 4, 3, 0.6);
  const auto [fixed_w, fixed_h] = GENERATE(table<int, int>({{0, 0}, {2, 1}, {5, 0}, {0, 5}}));
  for (Model model : textbook_models()) {
    model.method = {
        model.method.beta, model.method.coordinates, {0.01, 0.2}, {0.03, 0.1}, fixed_w, fixed_h};
    require_textbook(a, a, model, test::some_cases(6, fixed_w + 2 * fixed_h));
  }
}

TEST_CASE("Missing values are left out of the fit") {
  Matrix a = test::planted(31, 23, 4, 4, 0.7);
  for (std::size_t at = 0; at < a.values.size(); at += 4) a.values[at] = std::nan("");
  for (const double beta : {1.0, 2.0}) {
    require_textbook(a, a, {"missing", MuBeta{beta}, {.beta = beta}}, test::some_cases(10, 5),
                     [](Options& options) { options.missing = true; });
  }
}

TEST_CASE("A hold-out is the textbook's fit with those entries missing") {
  const Matrix a = test::planted(43, 37, 4, 5, 0.7);
  const detail::Holdout holdout{0, 3};
  const auto where = [&](bool hidden) {
    return test::tabulate(a.rows, a.cols, [&](Index i, Index j) {
      return holdout.hides(i, j) == hidden ? a(i, j) : std::nan("");
    });
  };
  for (const Model& model : textbook_models()) {
    auto cases = test::some_cases(8, 6);
    if (model.method.beta == 1.5) cases = {plain_case()};
    require_textbook(a, where(false), model, cases,
                     [](Options& options) { options.holdout_fold = 3; });
    const auto found =
        fit(a, cases[0], model.rule, {.rank = 3, .iterations = 3, .holdout_fold = 3});
    const auto [w, h] = factors_of(found);
    REQUIRE(found.holdout_loss.value() ==
            Approx(divergence(where(true), w * h, model.method.beta)));
  }
}

TEST_CASE("Hidden entries change no bit of a fit") {
  const Matrix a = test::planted(43, 37, 4, 5);
  const detail::Holdout holdout{7, 0};
  const Matrix b = test::tabulate(
      a.rows, a.cols, [&](Index i, Index j) { return holdout.hides(i, j) ? 9 : a(i, j); });
  const Options options{.rank = 3, .iterations = 25, .seed = 7, .holdout_fold = 0};
  for (const Rule<>& rule :
       std::vector<Rule<>>{Bpp{}, Bcd{}, Extrapolated<Hals>{}, Extrapolated<MuKl>{}}) {
    const auto first = factors_of(fit(a, plain_case(), rule, options));
    REQUIRE(factors_of(fit(b, plain_case(), rule, options)).w.values == first.w.values);
  }
}

TEST_CASE("Rules with no textbook twin, a user's own among them, give one result in every layout") {
  const Matrix a = test::planted(31, 23, 4, 6, 0.8);
  const Options options{.rank = 4, .iterations = 12, .tolerance = 0, .seed = 3};
  const std::vector<Rule<>> rules{GradientRule{}, Bpp{}, Bcd{}, Extrapolated{Hals{3}},
                                  Extrapolated<MuKl>{}};
  for (std::size_t r = 0; r < rules.size(); ++r) {
    const auto expected = fit(a, plain_case(), rules[r], options);
    REQUIRE(expected.relative_error < 0.5);
    for (const Case& in : r == 0 ? test::every_case() : test::some_cases(6, r)) {
      INFO("rule " << r << "; " << in.name);
      require_factors(fit(a, in, rules[r], options), factors_of(expected), 1e-8);
    }
  }
}

TEST_CASE("Pivoting ends where coordinate descent does after many sweeps") {
  const Matrix a = test::planted(31, 23, 6, 7);
  const auto start = start_for(a, 5);
  const Options options = from(start, {.penalty_w = {0.01, 0.1}, .fixed_h = 2}, 2);
  require_factors(fit(a, plain_case(), Bpp{}, options),
                  factors_of(fit(a, plain_case(), Hals{5000}, options)), 1e-8);
}

TEST_CASE("Extrapolation gets further than the plain rule in as many iterations") {
  const Matrix a = test::planted(60, 50, 8, 8);
  const Options options{.rank = 8, .iterations = 40, .tolerance = 0};
  const auto loss = [&](const Rule<>& rule) { return fit(a, plain_case(), rule, options).loss; };
  REQUIRE(loss(Extrapolated<Hals>{}) < loss(Hals{}));
  REQUIRE(loss(Extrapolated<MuKl>{}) < loss(MuKl{}));
}

TEST_CASE("The exact loss never rises, for matrices of random sizes") {
  std::mt19937 random{11};
  for (unsigned trial = 0; trial < 6; ++trial) {
    const Index rows = 2 + random() % 40, cols = 2 + random() % 40, rank = 1 + random() % 12;
    const Matrix a = test::planted(rows, cols, 3, trial, 0.7);
    const Case in = test::some_cases(1, trial)[0];
    for (const Model& model : textbook_models()) {
      double before = HUGE_VAL;
      for (Index iterations = 0; iterations < 5; ++iterations) {
        const double loss =
            fit(a, in, model.rule, {.rank = rank, .iterations = iterations, .seed = trial}).loss;
        REQUIRE(loss <= before * (1 + 1e-12) + 1e-14);
        before = loss;
      }
    }
  }
}

TEST_CASE("Float gives the same relative error at any scale") {
  const Matrix a = test::planted(31, 23, 3, 9, 0.8);
  const Options options{.rank = 3, .iterations = 30, .tolerance = 0};
  for (const auto& rule : std::vector<Rule<float>>{MuFrobenius{}, MuKl{}, Hals{}, MuBeta{3}}) {
    const double expected = fit<float>(a, plain_case(), rule, options).relative_error;
    for (const double scale : {1e-30, 1e-20, 1e-9, 1e9, 1e20, 1e35}) {
      const Matrix scaled =
          test::tabulate(a.rows, a.cols, [&](Index i, Index j) { return scale * a(i, j); });
      const auto found =
          fit<float>(scaled, test::some_cases(1, std::ilogb(scale))[0], rule, options);
      const auto [w, h] = factors_of(found);
      INFO(scale);
      REQUIRE(found.relative_error == Approx(expected).epsilon(1e-3));
      REQUIRE(distance(w * h, scaled) == Approx(expected).epsilon(1e-3));
    }
  }
}

TEST_CASE("Empty lines, spare components and processes that own nothing make no NaN") {
  const Matrix a{3, 3, {3, 0, 5, 0, 0, 0, 6, 0, 10}};
  for (const auto& rule :
       std::vector<Rule<float>>{MuFrobenius{}, MuKl{}, Hals{}, Bpp{}, Bcd{}, MuBeta{0.5}}) {
    for (const Case& in : test::some_cases(5, 12)) {
      INFO(rule.traits(1).name << "; " << in.name);
      const auto [w, h] = factors_of(fit<float>(a, in, rule, {.rank = 4, .iterations = 150}));
      REQUIRE(distance(w * h, a) < 1e-3);
    }
  }
}
