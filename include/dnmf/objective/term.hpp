// What a penalty or a constraint on one factor is.
#pragma once

#include <dnmf/core/error.hpp>
#include <dnmf/core/step.hpp>
#include <dnmf/objective/graph.hpp>

#include <functional>
#include <string>

namespace dnmf {

/// What a term sees of its factor X, which is W or Hᵀ. It is that of the whole factor, in the units
/// of the caller's matrix, on every process.
struct FactorSums {
  std::span<const double> columns;  ///< the sum of each component's entries
  DenseView<const double> gram;     ///< XᵀX
  /// For a term with `needs_reference`: the loss at the SPA start, and the sum of X's squares
  /// there.
  double reference_loss = 0;
  double reference_squares = 0;

  Index rank() const { return gram.rows; }
};

/// What terms add to the loss of each row x of their factor: x·slopeᵀ + ½·x·curvature·xᵀ.
struct TermBound {
  std::span<double> slope;
  DenseView<double> curvature;  ///< symmetric
};

namespace detail {

template <class T>
concept HasBound = requires(const T& term, const FactorSums& sums, TermBound bound) {
  { term.value(sums) } -> std::convertible_to<double>;
  term.add_bound(sums, bound);
};

template <class T>
concept HasGraph = requires(const T& term) {
  { term.graph } -> std::convertible_to<Graph>;
  { term.weight } -> std::convertible_to<double>;
};

}  // namespace detail

/// A penalty on one factor. It is plain host code that sees a few sums, so it needs no kernel and
/// works with every rule, on every backend and in every layout.
///
///     std::string name()        with its parameters; it tells checkpoints apart
///     double value(sums)        what it adds to the loss
///     add_bound(sums, bound)    adds a quadratic that has the term's gradient at the present
///                               factor, and rises at least as steeply away from it
///
/// It may also have:
///
///     double weight             which must be finite and not negative; with 0 the term is dropped
///     Penalty penalty()         if the bound is always that; the kernels then apply it themselves
///     static bool needs_reference
///
/// Two terms have no value or bound of their own: Simplex, which is a constraint, and Smooth, which
/// sees the rows of its graph.
template <class T>
concept Term =
    requires(const T& term) {
      { term.name() } -> std::convertible_to<std::string>;
    } && std::copy_constructible<T> &&
    (detail::HasBound<T> || detail::HasGraph<T> || requires { T::sums_to_one; });

namespace detail {

/// Any term, behind one type.
struct AnyTerm {
  template <Term T>
  explicit AnyTerm(const T& term) : name(term.name()) {
    sums_to_one = requires { T::sums_to_one; };
    needs_reference = requires { T::needs_reference; };
    if constexpr (requires { term.weight; }) weight = term.weight;
    if constexpr (requires { term.penalty(); }) uniform = term.penalty();
    if constexpr (HasGraph<T>) graph = term.graph;
    if constexpr (HasBound<T>) {
      value = [term](const FactorSums& sums) { return term.value(sums); };
      add_bound = [term](const FactorSums& sums, TermBound to) { term.add_bound(sums, to); };
    }
  }

  std::string name;
  double weight = 1;
  bool sums_to_one = false;
  bool needs_reference = false;
  std::optional<Penalty> uniform;
  std::optional<Graph> graph;
  std::function<double(const FactorSums&)> value;
  std::function<void(const FactorSums&, TermBound)> add_bound;
};

}  // namespace detail
}  // namespace dnmf
