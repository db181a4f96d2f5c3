// Functions of an entry a of the matrix and its estimate e = (x·yᵀ)_ij.
#pragma once

#include <dnmf/core/step.hpp>
#include <dnmf/cpu/kernels/elementary.hpp>

namespace dnmf::detail {

/// Reads a tile of entries and of estimates, 8 bytes for each; returns the sum of a term of the
/// loss, or turns the estimates into a product's coefficients. Entries that are NaN give 0.
template <Scalar T>
struct Entrywise {
  enum class Task {
    half_square,  ///< sum a²/2; the estimates are not read
    divergence,   ///< sum the beta divergence of a from e
    ratio,        ///< e ← a/e
    log_term,     ///< sum a·log(a/e) − a: the KL divergence less its sum of e
    log_ratio,    ///< the same sum, where the estimates have been turned into a/e
    coefficients  ///< e and `seconds` ← Loss::coefficients
  };

  Task task;
  Loss loss;
  DenseView<const T> entries;
  DenseView<T> estimates;        ///< with room for a whole 64-byte vector past the end of a row
  T* seconds = nullptr;          ///< laid out like the estimates
  DenseView<const T> weights{};  ///< if any, they multiply the divergence and the coefficients
  bool is_exact = false;  ///< whether a divergence keeps its digits where a is near e, at a cost

  template <int Bytes>
  DNMF_KERNEL double run() const {
    using V = Simd<T, Bytes>;
    const Entrywise local = *this;
    if (task == Task::half_square) return local.run_task<V, Task::half_square>();
    if (task == Task::log_ratio) return local.run_task<V, Task::log_ratio>();
    if (task == Task::divergence) return local.run_task<V, Task::divergence>();
    if (task == Task::ratio) return local.run_task<V, Task::ratio>();
    if (task == Task::log_term) return local.run_task<V, Task::log_term>();
    return local.run_task<V, Task::coefficients>();
  }

 private:
  template <Vector V, Task Given>
  DNMF_KERNEL double run_task() const {
    double total = 0;
    V sum{};
    int terms = 0;
    for (Index i = 0; i < entries.rows; ++i) {
      for (Index j = 0; j < entries.cols; j += V::size) {
        const Index count = std::min(V::size, entries.cols - j);
        const V a = load<V>(entries.row(i) + j, count);
        const Index at = i * estimates.row_stride + j;
        constexpr bool weighs = Given == Task::coefficients || Given == Task::divergence;
        const V weight = weighs && weights.data ? load<V>(weights.row(i) + j, count) : V::all(1);
        if constexpr (Given == Task::coefficients) {
          store_coefficients(a, weight, at, count);
          continue;
        }
        sum = sum + known(a, weight * term<V, Given>(a, at, count));
        if (++terms % 32 != 0) continue;
        total += sum.sum();  // which bounds float's rounding
        sum = V{};
      }
    }
    return total + sum.sum();
  }

  /// The elements past `count` are NaN.
  template <Vector V>
  DNMF_KERNEL static V load(const T* from, Index count) {
    if (count == V::size) return V::load(from);
    T elements[V::size];
    DNMF_UNROLL for (Index n = 0; n < V::size; ++n) {
      elements[n] = n < count ? from[n] : std::numeric_limits<T>::quiet_NaN();
    }
    return V::load(elements);
  }

  /// Leaves the elements past `count` as they are.
  template <Vector V>
  DNMF_KERNEL static void store(const V& value, T* to, Index count) {
    if (count == V::size) return value.store(to);
    value.where_above(V::all(count), V::lane_numbers(), V::load(to)).store(to);
  }

  template <Vector V>
  DNMF_KERNEL static V known(const V& a, const V& value) {
    return value.where_above(a, V::all(-1), V{});
  }

  template <Vector V, Task Given>
  DNMF_KERNEL V term(const V& a, Index at, Index count) const {
    if (Given == Task::half_square) return a * a * V::all(0.5);
    const V exact = V::load(estimates.data + at);
    if (Given == Task::divergence && loss.is_frobenius())
      return (a - exact) * (a - exact) * V::all(0.5);
    const V e = exact.at_least(V::all(loss.floor));
    const V ratio = Given == Task::log_ratio ? exact : a / e;
    if (Given == Task::ratio) {
      store(ratio, estimates.data + at, count);
      return V{};
    }
    const V log = Elementary<V>::log(ratio.at_least(V::all(std::numeric_limits<T>::min())));
    if (Given == Task::log_ratio || Given == Task::log_term) return a * log - a;
    const V power = power_less_one(e), distant = far(a, exact, ratio, log, power);
    if (!is_exact) return distant;
    const V excess = (a - exact) / e;
    const V close = near_series(excess, e * power).where_above(exact, V::all(loss.floor), distant);
    return close.where_above(V::all(series_reach<T> * series_reach<T>), excess * excess, distant);
  }

  /// See series_reach. `size` is e^β.
  template <Vector V>
  DNMF_KERNEL V near_series(const V& d, const V& size) const {
    const V beta = V::all(loss.beta);
    V sum = V::all(1);
    DNMF_UNROLL for (int n = 6; n >= 3; --n) {
      sum = V::all(1) + (beta - V::all(n - 1)) * V::all(T{1} / n) * d * sum;
    }
    return size * V::all(0.5) * d * d * sum;
  }

  /// `power` is e^(β−1).
  template <Vector V>
  DNMF_KERNEL V far(const V& a, const V& exact, const V& ratio, const V& log,
                    const V& power) const {
    const V e = exact.at_least(V::all(loss.floor));
    if (loss.is_kl()) return a * log + (exact - a);
    if (loss.beta == 0) return (ratio - V::all(1)) - log;
    // (a^β + (β − 1)·e^β − β·a·e^(β−1)) / (β·(β − 1))
    const V beta = V::all(loss.beta), less_one = V::all(loss.beta - 1);
    const V a_power = (a * power_less_one(a)).where_above(a, V{}, V{});
    return (a_power + (less_one * e - beta * a) * power) / (beta * less_one);
  }

  template <Vector V>
  DNMF_KERNEL void store_coefficients(const V& a, const V& weight, Index at, Index count) const {
    V first = a, second = V::all(1);
    if (loss.product_reads_x()) {
      const V e = V::load(estimates.data + at).at_least(V::all(loss.floor));
      if (loss.product == Product::beta) {
        second = power_less_one(e);
        first = a / e * second;
      } else {
        const V inverse = V::all(1) / e, ratio = a * inverse, most = V::all(most_curvature<T>);
        first = ratio + ratio - V::all(loss.zeros_from_summary ? 0 : 1);
        second = (ratio * inverse).where_above(most, ratio * inverse, most);
      }
    }
    store(known(a, weight * first), estimates.data + at, count);
    store(known(a, weight * second), seconds + at, count);
  }

  /// e^(β−1)
  template <Vector V>
  DNMF_KERNEL V power_less_one(const V& e) const {
    if (loss.is_frobenius()) return e;
    if (loss.is_kl()) return V::all(1);
    if (loss.beta == 0) return V::all(1) / e;
    return Elementary<V>::exp(V::all(loss.beta - 1) * Elementary<V>::log(e));
  }
};

/// The Frobenius or KL loss of some entries, less what it would be if they were zeros. An entry
/// that is NaN has no loss of its own. The estimates have room for a whole vector past their end.
template <Scalar T>
struct LossLessZeros {
  Loss loss;
  const T* entries;
  const double* estimates;
  Index count;

  template <int Bytes>
  DNMF_KERNEL double run() const {
    using V = Simd<double, Bytes>;
    using Stored = Simd<T, V::size * sizeof(T)>;
    const bool is_frobenius = loss.is_frobenius();
    const V half = V::all(0.5), tiny = V::all(std::numeric_limits<double>::min());
    V sum{};
    for (Index at = 0; at < count; at += V::size) {
      Stored stored{};
      if (at + V::size <= count) {
        stored = Stored::load(entries + at);
      } else {
        std::memcpy(&stored.v, entries + at, (count - at) * sizeof(T));
      }
      const V a{__builtin_convertvector(stored.v, typename V::Native)}, e = V::load(estimates + at);
      const V known =
          is_frobenius
              ? a * half - e
              : Elementary<V>::log((a / e.at_least(V::all(loss.floor))).at_least(tiny)) - V::all(1);
      const V unknown = V{} - (is_frobenius ? e * e * half : e);
      sum = sum + (a * known).where_above(a, V{}, V{}.where_above(a, V::all(-1), unknown));
    }
    return sum.sum();
  }
};

}  // namespace dnmf::detail
