// What an update rule is.
#pragma once

#include <dnmf/core/step.hpp>

#include <algorithm>
#include <memory>
#include <string>

namespace dnmf {

/// The arithmetic of half an iteration, for some rows x of one factor with the other, y, held
/// still. A rule is a value; it knows nothing of processes, batches or files.
///
///     static constexpr Product product    how p is formed
///     summary(step, y, s)                 adds to s what `update` needs of these rows of y,
///                                         first yᵀy for Product::linear or the column sums for
///                                         Product::ratio: the loss is taken from those
///     update(step, x, p, s)               changes each row of x from its own row of p alone
///
/// It may also have:
///
///     double beta                         the loss, for Product::beta and Product::newton
///     Index summary_rows(k)               if s needs more rows than that beginning
///     prepare(step, s)                    fills those rows in, once s is whole
///     Index state_columns(k)              columns of step.state, kept and checkpointed with x
///     int check_every                     iterations between losses; 10 if not given
///     std::string name()                  tells its checkpoints from other rules'
template <class R, class S>
concept UpdateRule = Step<S> && std::copy_constructible<R> &&
                     requires(const R& rule, S& step, typename S::View x, typename S::ConstView y) {
                       { R::product } -> std::convertible_to<Product>;
                       rule.summary(step, y, x);
                       rule.update(step, x, y, y);
                     };

namespace detail {

/// Enough of a rule to ask what it declares.
template <class R>
concept NamesProduct = requires {
  { R::product } -> std::convertible_to<Product>;
};

template <NamesProduct R>
Loss loss_of(const R& rule) {
  if constexpr (Loss{R::product}.can_leave_out()) {
    return {R::product, rule.beta};
  } else {
    return {R::product, Loss{R::product}.is_linear() ? 2.0 : 1.0};
  }
}

/// The sweeps of coordinate descent for a least-squares step. Rows that are new to a fit get many,
/// since a poor first guess at them would spoil the other factor.
inline int sweeps_at(const StepContext& context, int usual) {
  return context.iteration == 0 ? std::max(usual, 20 * std::clamp(usual, 1, 3)) : usual;
}

/// What a rule declares, with defaults for what it doesn't.
struct RuleTraits {
  Product product = Product::linear;
  double beta = 2;
  Index summary_rows = 0;
  Index state_columns = 0;
  int check_every = 10;
  bool is_ratio_update = false;  ///< whether `update` is just step.scale_by_ratio
  bool keeps_simplex = false;    ///< whether `update` honours context.simplex
  std::string name{};
  bool drifts = false;  ///< whether the factors' scales may run apart; see balance.hpp

  Loss loss() const { return {product, beta}; }
};

/// A rule says so by naming itself, so that an heir with an update of its own doesn't.
template <class R>
concept KeepsSimplex = std::same_as<typename R::SimplexUpdate, R>;

template <NamesProduct R>
RuleTraits traits_of(const R& rule, Index rank) {
  const Loss loss = loss_of(rule);
  RuleTraits traits{loss.product, loss.beta, loss.summary_rows(rank)};
  traits.keeps_simplex = KeepsSimplex<R>;
  if constexpr (requires { rule.summary_rows(rank); })
    traits.summary_rows = rule.summary_rows(rank);
  if constexpr (requires { rule.state_columns(rank); })
    traits.state_columns = rule.state_columns(rank);
  if constexpr (requires { rule.check_every; }) traits.check_every = rule.check_every;
  if constexpr (requires { R::drifts; }) traits.drifts = R::drifts;
  if constexpr (requires { rule.name(); }) traits.name = rule.name();
  if constexpr (requires { typename R::RatioUpdate; }) {
    traits.is_ratio_update = std::same_as<typename R::RatioUpdate, R>;  // not of an heir
  }
  return traits;
}

/// Named, since nvcc 13.0 crashes on the same expression written within AnyRule.
template <class R, class S>
concept Prepares = requires(const R& rule, S& step, typename S::View s) { rule.prepare(step, s); };

/// Any rule, behind one type, so that the loop is compiled once for a backend and a scalar.
template <Step S>
class AnyRule {
 public:
  using View = typename S::View;
  using ConstView = typename S::ConstView;

  template <class R>
    requires(!std::same_as<R, AnyRule>) && UpdateRule<R, S>
  AnyRule(R rule) : held_(std::make_shared<Held<R>>(std::move(rule))) {}

  RuleTraits traits(Index rank) const { return held_->traits(rank); }
  void summary(S& step, ConstView y, View s) const { held_->summary(step, y, s); }
  void prepare(S& step, View s) const { held_->prepare(step, s); }
  void update(S& step, View x, ConstView p, ConstView s) const { held_->update(step, x, p, s); }

 private:
  struct Interface {
    virtual ~Interface() = default;
    virtual RuleTraits traits(Index) const = 0;
    virtual void summary(S&, ConstView, View) const = 0;
    virtual void prepare(S&, View) const = 0;
    virtual void update(S&, View, ConstView, ConstView) const = 0;
  };

  template <UpdateRule<S> R>
  struct Held final : Interface {
    explicit Held(R held) : rule(std::move(held)) {}
    RuleTraits traits(Index rank) const override { return traits_of(rule, rank); }
    void summary(S& step, ConstView y, View s) const override { rule.summary(step, y, s); }
    void prepare([[maybe_unused]] S& step, [[maybe_unused]] View s) const override {
      if constexpr (Prepares<R, S>) rule.prepare(step, s);
    }
    void update(S& step, View x, ConstView p, ConstView s) const override {
      rule.update(step, x, p, s);
    }
    R rule;
  };

  std::shared_ptr<const Interface> held_;
};

}  // namespace detail
}  // namespace dnmf
