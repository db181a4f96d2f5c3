// Starts drawn from the data. Each is the same in any layout, and each factor scales as √A.
#pragma once

#include <dnmf/linalg/kmeans.hpp>
#include <dnmf/linalg/svd.hpp>
#include <dnmf/solve/start.hpp>

#include <array>

namespace dnmf::detail {

namespace linalg {

/// Uniform in (0.5, 1.5), by a factor's global row and its component. It parts components that
/// would be equal, which no update rule can do.
class Jitter {
 public:
  Jitter(const DataStart& how, Axis axis, Block block)
      : random_(how.seed, axis == Axis::rows ? Purpose::start_w : Purpose::start_h, how.run),
        first_(block.along(axis).begin) {}
  double operator()(Index i, Index c) const { return 0.5 + random_.uniform(first_ + i, c); }

 private:
  Random random_;
  Index first_;
};

/// Collective. The norms of the positive and of the negative part of each column of unit vectors,
/// after zeroing entries whose sign is rounding's choice.
template <Scalar T>
Owned<double> signed_norms(const Operand<T>& a, Axis axis, const Owned<T>& vectors) {
  const double noise = std::sqrt(std::numeric_limits<T>::epsilon() /
                                 static_cast<double>(a.matrix().shape().along(axis)));
  const Owned<double> norms{2, vectors.cols};
  a.spill().for_each_entry(vectors, [&](Index i, Index c, double value) {
    if (std::abs(value) <= noise) value = vectors(i, c) = 0;
    norms(value < 0 ? 1 : 0, c) += value * value;
  });
  a.total(axis, norms.values());
  for (double& norm : norms.values()) norm = std::sqrt(norm);
  return norms;
}

/// Collective. The mean of all of A's entries, from the means of this process's columns.
template <Scalar T>
double mean_entry(const Operand<T>& a, std::span<const double> means) {
  return a.total(Axis::cols, a.spill().sum(means)) / a.matrix().cols();
}

/// Collective. For a start that holds so many bytes for each row of A, and for each column.
template <Scalar T>
Operand<T> operand_for(const AnyMatrix<T>& matrix, const DataStart& how, Index row_bytes,
                       Index column_bytes) {
  refuse_if_empty("a start", matrix.shape());
  if (how.rank < 1) refuse("the rank must be at least 1, not ", how.rank);
  const Index batch = how.memory > 0 ? how.memory : default_batch_bytes;
  const Index fitting = how.budget > 0 ? std::min(batch, std::max(how.budget / 6, 64_KiB)) : batch;
  Operand<T> a{matrix, how.threads, fitting, {how.budget, row_bytes, column_bytes, how.scratch}};
  if (how.gpu.scanners == nullptr || !device_source(matrix) || a.spill().is_active()) return a;
  a.multiply_in_place = [matrix, how](Axis axis, DenseView<const T> y, DenseView<T> p) {
    EntryTerm<T> term{.kind = EntryTerm<T>::Kind::product};
    term.factors[other(axis)] = y;
    const Owned<double> sums{p.cols, p.rows};
    const auto scanner = how.gpu.scanners->of<T>(*BlockReader<T>{matrix}.streamed());
    if (!scanner->sum_lines(axis, term, how.gpu.bytes, sums.data)) return false;
    copy(sums.transposed(), p);
    return true;
  };
  return a;
}

}  // namespace linalg

/// Collective. The leading singular values, to a few percent where they fall slowly. It reads A six
/// times.
template <Scalar T>
std::vector<double> singular_values(const AnyMatrix<T>& matrix, const DataStart& how) {
  const SvdOptions options{.rank = how.rank, .power_iterations = 2};
  const Index line_bytes = linalg::svd_line_bytes<T>(options);
  return linalg::tall_svd(linalg::operand_for(matrix, how, line_bytes, line_bytes), options, 0)
      .values;
}

/// Collective. W and H by NNDSVD (Boutsidis and Gallopoulos, 2008): each component is the larger of
/// the positive and the negative part of a singular pair. With `fill_zeros` (NNDSVDa) zeros become
/// √(mean / k). Components past A's rank are random, of that size.
template <Scalar T>
FactorPair<T> nndsvd_start(const AnyMatrix<T>& matrix, const DataStart& how, bool fill_zeros) {
  const SvdOptions options{.rank = how.rank, .seed = how.seed};
  const Index line_bytes = linalg::svd_line_bytes<T>(options);
  const auto a = linalg::operand_for(matrix, how, line_bytes, line_bytes);
  const double mean = linalg::mean_entry(a, linalg::column_means(a));
  const double fill = std::sqrt(std::max(mean, 0.0) / how.rank);
  const auto svd = linalg::tall_svd(a, options, how.run);
  const auto u_norms = linalg::signed_norms(a, Axis::rows, svd.u);
  const auto v_norms = linalg::signed_norms(a, Axis::cols, svd.v);

  const auto factor = [&](Axis axis, const linalg::Owned<T>& vectors, DenseView<double> norms) {
    std::vector<double> weights(how.rank);
    for (Index c = 0; c < how.rank; ++c) {
      const std::array sizes{u_norms(0, c) * v_norms(0, c), u_norms(1, c) * v_norms(1, c)};
      const int part = sizes[1] > sizes[0] * (1 + 1e-5) ? 1 : 0;  // rounding breaks no tie
      if (sizes[part] == 0) continue;
      weights[c] = (part == 0 ? 1 : -1) * std::sqrt(svd.values[c] * sizes[part]) / norms(part, c);
    }
    const linalg::Jitter jitter{how, axis, a.block()};
    a.spill().for_each_entry(vectors, [&](Index i, Index c, T value) {
      const double otherwise = weights[c] == 0 ? fill * jitter(i, c) : fill_zeros ? fill : 0;
      vectors(i, c) = static_cast<T>(value * weights[c] > 0 ? value * weights[c] : otherwise);
    });
    return linalg::as_factor(matrix, axis, vectors);
  };
  return {factor(Axis::rows, svd.u, u_norms), factor(Axis::cols, svd.v, v_norms)};
}

/// Collective. H is the centres of a k-means of A's rows and W their membership, each blurred so
/// that every entry is positive.
template <Scalar T>
FactorPair<T> kmeans_start(const AnyMatrix<T>& matrix, const DataStart& how) {
  constexpr Index iterations = 20;
  constexpr double blur = 0.2;
  using KMeans = linalg::KMeans<T>;
  const Index clusters = std::max<Index>(how.rank, 1);
  const auto a =
      linalg::operand_for(matrix, how, KMeans::row_bytes(clusters), KMeans::column_bytes(clusters));
  KMeans kmeans{a, how.rank, {how.seed, Purpose::centres, how.run}};
  kmeans.seed();
  kmeans.iterate(iterations, KMeansOptions{}.tolerance);
  const double mean = linalg::mean_entry(a, kmeans.origin());
  const double size = mean > 0 ? std::sqrt(mean) : 1;

  const auto factor = [&](Axis axis, FunctionRef<double(Index, Index)> sharp, double background) {
    const auto tall = a.template zeros<T>(a.local().along(axis), how.rank);
    const linalg::Jitter jitter{how, axis, a.block()};
    a.spill().for_each_entry(tall, [&](Index i, Index c, T) {
      const double entry = (1 - blur) * sharp(i, c) + blur * background * jitter(i, c);
      tall(i, c) = static_cast<T>(size * entry);
    });
    return linalg::as_factor(matrix, axis, tall);
  };
  const auto member = [&](Index i, Index c) { return kmeans.labels()[i] == c ? 1.0 : 0.0; };
  const auto centre = [&](Index j, Index c) {
    return std::max(kmeans.centres()(j, c) / size / size, 0.0);
  };
  return {factor(Axis::rows, member, 1.0 / how.rank), factor(Axis::cols, centre, 1)};
}

#ifdef DNMF_PRECOMPILED
extern template std::vector<double> singular_values(const AnyMatrix<float>&, const DataStart&);
extern template std::vector<double> singular_values(const AnyMatrix<double>&, const DataStart&);
extern template FactorPair<float> nndsvd_start(const AnyMatrix<float>&, const DataStart&, bool);
extern template FactorPair<double> nndsvd_start(const AnyMatrix<double>&, const DataStart&, bool);
extern template FactorPair<float> kmeans_start(const AnyMatrix<float>&, const DataStart&);
extern template FactorPair<double> kmeans_start(const AnyMatrix<double>&, const DataStart&);
#endif

}  // namespace dnmf::detail
