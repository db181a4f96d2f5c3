// Multiplicative steps that can leave zero.
#pragma once

#include <dnmf/rules/rule.hpp>

namespace dnmf::detail {

/// Raises each entry of a row that should grow to a least value, which is in proportion to its
/// slope and to the row's size. Nor is that beyond where the terms' curvature would stop it.
template <Factor View, ConstFactor ConstView>
struct Lift {
  static constexpr bool is_vectorized = true;
  using T = typename View::value_type;
  static constexpr T tiny = static_cast<T>(sizeof(T) == sizeof(float) ? 1e-30 : 1e-290);
  View x;
  ConstView above;  ///< the numerator of the multiplicative step
  ConstView below;  ///< its denominator; a row stride of 0 serves all rows with one
  Index fixed;
  T l1;
  T share;
  T softness;  ///< 1 over that curvature

  [[gnu::always_inline]] DNMF_HOST_DEVICE void operator()(Index i) const {
    T* const row = x.row(i);
    const T *const up = above.row(i), *const down = below.row(i);
    const Index k = x.cols;
    T size = 0;
    DNMF_VECTORIZE(reduction(+ : size))
    for (Index j = 0; j < k; ++j) size += row[j] * down[j];
    const T most = share * size / static_cast<T>(k), penalty = l1 + tiny, soft = softness;
    DNMF_VECTORIZE()
    for (Index j = fixed; j < k; ++j) {
      const T inverse = 1 / (down[j] + penalty), growth = up[j] * inverse - 1;
      const T wanted = most * inverse * (growth < 1 ? growth : 1), reach = (up[j] - down[j]) * soft;
      const T least = wanted < reach ? wanted : reach;
      row[j] = row[j] < least ? least : row[j];
    }
  }
};

/// MuKl or MuBeta, after whose step an entry with a negative gradient is never far below the others
/// of its row (compare Lin, 2007). The steps then come to rest only where the projected gradient is
/// zero, and cost no more for it.
template <NamesProduct Rule>
struct Lifted : Rule {
  double share = 0;  ///< of a row's mean entry, which a slope as large as the denominator gives

  template <Factor View, ConstFactor ConstView>
  void update(Step auto& step, View x, ConstView p, ConstView s) const {
    using T = typename View::value_type;
    Rule::update(step, x, p, s);
    ConstView below = p.slice_cols({p.cols - x.cols, p.cols});
    if (Rule::product == Product::ratio) below = {s.data, x.rows, x.cols, 0};
    const StepContext& context = step.context;
    const double softness = std::min<double>(1 / context.curvature, std::numeric_limits<T>::max());
    step.for_each_row(x.rows, Lift<View, ConstView>{
                                  x, p, below, context.fixed, static_cast<T>(context.penalty.l1),
                                  static_cast<T>(share), static_cast<T>(softness)});
  }

  std::string name() const { return "lifted " + Rule::name(); }
};

}  // namespace dnmf::detail
