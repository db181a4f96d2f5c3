#pragma once

#include <dnmf/rules/momentum.hpp>
#include <dnmf/rules/on_simplex.hpp>

namespace dnmf {
namespace detail {

/// x ← max(x + weight·(x − before), least·x), and before ← the old x, for one row.
template <Factor View>
struct Overshoot {
  static constexpr bool is_vectorized = true;
  using T = typename View::value_type;
  /// A GPU works the weight out itself, since it may know later losses than the host does.
  using Weight = std::conditional_t<std::same_as<typename View::space, Device>, Momentum, double>;

  View x;
  View before;
  Index fixed;
  Weight weight;
  T least;

  [[gnu::always_inline]] DNMF_HOST_DEVICE void operator()(Index i) const {
    T* const now = x.row(i);
    T* const then = before.row(i);
    // These are copied, since a store to `now` might change a member.
    const T by = static_cast<T>(static_cast<double>(weight)), share = least;
    const Index end = x.cols;
    DNMF_VECTORIZE()
    for (Index j = fixed; j < end; ++j) {
      const T far = now[j] + by * (now[j] - then[j]);
      const T bound = share * now[j];
      then[j] = now[j];
      now[j] = far > bound ? far : bound;
    }
  }
};

/// Extrapolation takes a rule's state for itself.
template <class R>
concept HasNoState = NamesProduct<R> && !requires(const R& rule) { rule.state_columns(1); };

}  // namespace detail

/// Another rule, with each step carried further the way that the steps have been going (after Ang
/// and Gillis, 2019). It needs several times fewer iterations, though the loss may rise for one.
/// The rule within must keep no state of its own, which rules out Bcd.
template <detail::NamesProduct Rule>
struct Extrapolated : Rule {
  static_assert(detail::HasNoState<Rule>,
                "Extrapolated needs the state for itself, and this rule has one");
  static constexpr int check_every = 1;
  static constexpr bool drifts = Rule::product == Product::ratio || Rule::product == Product::beta;
  using SimplexUpdate = std::conditional_t<detail::KeepsSimplex<Rule>, Extrapolated, void>;

  int head_start =
      0;  ///< So many iterations' momentum is assumed of a start that is near a minimum.

  Index state_columns(Index rank) const { return rank; }

  template <Factor View, ConstFactor ConstView>
  void update(Step auto& step, View x, ConstView p, ConstView s) const {
    using T = typename View::value_type;
    Rule::update(step, x, p, s);
    const StepContext& context = step.context;
    const bool ends_run = context.last && context.side == Side::h;
    const auto momentum = ends_run ? detail::Momentum{} : detail::Momentum{context, head_start};
    // A multiplicative rule never brings an entry back from zero, so none is sent there.
    const bool multiplies =
        !detail::Loss{Rule::product}.is_linear() || requires { typename Rule::RatioUpdate; };
    step.for_each_row(x.rows, detail::Overshoot<View>{x, step.state, context.fixed, momentum,
                                                      multiplies ? T{0.5} : T{0}});
    if (context.simplex) step.for_each_row(x.rows, detail::ScaleToSimplex<View>{x});
  }

  std::string name() const { return "extrapolated " + detail::traits_of<Rule>(*this, 1).name; }
};

template <detail::NamesProduct Rule>
Extrapolated(Rule) -> Extrapolated<Rule>;

}  // namespace dnmf
