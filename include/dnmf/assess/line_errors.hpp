// How well a model explains each row and each column.
#pragma once

#include <dnmf/assess/samples.hpp>
#include <dnmf/linalg/operand.hpp>
#include <dnmf/solve/prepared.hpp>

namespace dnmf {

/// Each matrix has a row for each line of A, over its known entries, and three columns:
/// ‖a − e‖ / ‖a‖, the cosine between a and its estimate e, and the loss with its weights. Each row
/// is on one process. A line of zeros that is estimated as zeros has 0, 1 and 0.
template <Scalar T>
struct LineErrors {
  DenseMatrix<T> rows;
  DenseMatrix<T> cols;
  double relative_error = 0;  ///< of the whole matrix
  double loss = 0;
};

namespace detail {

/// Over some entries a with estimates e.
struct ErrorSums {
  double entries = 0;    ///< Σ a²
  double estimates = 0;  ///< Σ e²
  double residuals = 0;  ///< Σ (a − e)²
  double loss = 0;

  void add(const ErrorSums& more, double sign = 1) {
    entries += sign * more.entries;
    estimates += sign * more.estimates;
    residuals += sign * more.residuals;
    loss += sign * more.loss;
  }
  double relative_error() const { return residuals > 0 ? std::sqrt(residuals / entries) : 0; }
  double cosine() const {
    if (entries <= 0 || estimates <= 0) return entries <= 0 && estimates <= 0 ? 1 : 0;
    const double product = (entries + estimates - residuals) / 2;
    return std::clamp(product / std::sqrt(entries) / std::sqrt(estimates), 0.0, 1.0);
  }
};

/// Measures both axes in one read of A.
template <Scalar T>
class ErrorPass {
 public:
  /// Collective. The factors are laid out like the matrix.
  ErrorPass(const Observations<T>& data, const DenseMatrix<T>& w, const DenseMatrix<T>& h)
      : data_(data),
        factors_{{w, Axis::rows}, {h, Axis::cols}},
        skips_absent_(data.skips_absent()) {}

  /// Collective.
  LineErrors<T> measure() {
    const AnyCommunicator& comm = data_.a.comm();
    together(comm, [&] {
      for (const Axis axis : both_axes) sums_[axis] = {factors_[axis].lines.size(), data_.budget};
      BlockReader<T> reader{data_.a};
      summarises_zeros_ = reader.is_sparse() && !skips_absent_ && !data_.weights &&
                          (data_.beta == 2 || data_.beta == 1);
      reader.for_each_batch(data_.budget.piece_bytes(),
                            [&](const Batch<T>& batch, Block where) { add_batch(batch, where); });
      if (summarises_zeros_) {
        for (const Axis axis : both_axes) add_as_if_zeros(axis);
      }
    });
    ErrorSums whole;
    for_each_evicting(
        {0, sums_.rows.size()}, [&](Index i) { whole.add(sums_.rows[i]); }, sums_.rows);
    sum_in_place(comm, as_numbers(&whole, 1));
    return {table(Axis::rows), table(Axis::cols), whole.relative_error(), whole.loss};
  }

 private:
  static std::span<double> as_numbers(ErrorSums* sums, Index count) {
    return std::span<double>(reinterpret_cast<double*>(sums), count * (size_of<ErrorSums> / 8));
  }

  void add_batch(const Batch<T>& batch, Block where) {
    const Axis major = std::visit([](const auto& view) { return view.major(); }, batch);
    const bool is_sparse = batch.index() == 1,
               fills = is_sparse && !skips_absent_ && !summarises_zeros_;
    const Index across = where.along(other(major)).size();
    const Index step = is_sparse && !fills ? 16_KiB : data_.budget.piece_bytes() / (across * 8) + 1;
    for_each_piece(where.along(major), step, [&](Range lines) {
      const Block strip = Block::oriented(major, lines, where.along(other(major)));
      Batch<T> part =
          is_sparse ? Batch<T>{std::get<1>(batch).slice_lines(strip.within(where).along(major))}
                    : Batch<T>{std::get<0>(batch).slice(strip.within(where))};
      if (fills) {
        const DenseView<T> filled = filled_.dense(strip.shape(), major);
        copy_batch(part, filled);
        part = filled.as_const();
      }
      add_strip(part, strip, major);
      for (const Axis axis : both_axes) {
        factors_[axis].evict();
        sums_[axis].evict();
      }
    });
  }

  /// Each thread takes some lines, and has its own sums for those that cross them.
  void add_strip(const Batch<T>& strip, Block where, Axis major) {
    std::optional<BlockReader<T>> reader;
    std::optional<Batch<T>> weights;
    if (data_.weights) weights = reader.emplace(*data_.weights).read(where, weights_);
    const Block local = where.within(data_.a.block());
    const Range lines = local.along(major), across = local.along(other(major));
    const Index copies = data_.budget.piece_bytes() / (across.size() * size_of<ErrorSums>);
    const int threads = static_cast<int>(std::min<Index>(data_.budget.threads, copies + 1));
    crossing_.assign((threads - 1) * across.size(), {});
    ErrorSums *const own = &sums_[major][lines.begin], *const first =
                                                           &sums_[other(major)][across.begin];
    share_out(threads, lines.size(), [&](int thread, Range some) {
      ErrorSums* const crossing = thread == 0 ? first : &crossing_[(thread - 1) * across.size()];
      const Block part = Block::oriented(major, some, {0, across.size()});
      linalg::for_each_entry_in(strip, part, [&](Index i, Index j, T a) {
        const double e = estimate(where.rows.begin + i, where.cols.begin + j);
        const ErrorSums terms = terms_of(a, e, weights ? value_at(*weights, i, j) : 1);
        own[major == Axis::rows ? i : j].add(terms);
        crossing[major == Axis::rows ? j : i].add(terms);
      });
    });
    for (Index n = 0; n < std::ssize(crossing_); ++n) first[n % across.size()].add(crossing_[n]);
  }

  double estimate(Index i, Index j) const {
    double e = 0;
    for (Index c = 0; c < factors_.rows.width; ++c)
      e += 1.0 * factors_.rows(i, c) * factors_.cols(j, c);
    return e;
  }

  ErrorSums terms_of(double a, double e, double weight) const {
    ErrorSums terms;
    if (weight > 0 && !std::isnan(a)) {
      terms = {a * a, e * e, (a - e) * (a - e), weight * divergence(a, e, data_.beta)};
    }
    if (summarises_zeros_) terms.add({0, e * e, e * e, divergence(0, e, data_.beta)}, -1);
    return terms;
  }

  /// Adds what each line would have if all of its entries were zero, from sums over the other
  /// factor.
  void add_as_if_zeros(Axis axis) {
    const Tall<T>&x = factors_[axis], &y = factors_[other(axis)];
    const Index k = x.width;
    std::vector<double> gram(k * k), totals(k), row(k);
    y.for_each([&](Index line) {
      for (Index c = 0; c < k; ++c) totals[c] += row[c] = y(line, c);
      for (Index c = 0; c < k; ++c) {
        for (Index d = 0; d < k; ++d) gram[c * k + d] += row[c] * row[d];
      }
    });
    const auto add = [&](Index line) {
      double squares = 0;
      for (Index c = 0; c < k; ++c) row[c] = x(line, c);
      for (Index c = 0; c < k; ++c)
        squares += row[c] * SubsetSearch::dot(&gram[c * k], row.data(), k);
      const double loss =
          data_.beta == 2 ? squares / 2 : SubsetSearch::dot(totals.data(), row.data(), k);
      sums_[axis][line - x.lines.begin].add({0, squares, squares, loss});
    };
    for_each_evicting<4_KiB>(x.lines, add, x, sums_[axis]);
  }

  /// Collective. The first of the processes that hold a line gets its row.
  DenseMatrix<T> table(Axis axis) const {
    const AnyCommunicator& comm = data_.a.comm();
    const PerLine<ErrorSums>& sums = sums_[axis];
    const AnyCommunicator sharers = sharers_of(comm, data_.a.layout().grid, axis);
    for_each_piece({0, sums.size()}, 16_KiB, [&](Range some) {
      sum_in_place(sharers, as_numbers(&sums[some.begin], some.size()));
      sums.evict();
    });
    Layout layout{{comm.size(), 1}, {0}};
    for (const Index count : gather_all<Index>(comm, sharers.rank() == 0 ? sums.size() : 0)) {
      layout.row_bounds.push_back(layout.row_bounds.back() + count);
    }
    const Tall<T> table{comm, layout, Axis::rows, 3, data_.budget};
    const auto fill = [&](Index line) {
      const ErrorSums& own = sums[line - table.lines.begin];
      table.at(line, 0) = static_cast<T>(own.relative_error());
      table.at(line, 1) = static_cast<T>(own.cosine());
      table.at(line, 2) = static_cast<T>(std::max(own.loss, 0.0));
    };
    for_each_evicting<16_KiB>(table.lines, fill, table, sums);
    return table.matrix;
  }

  const Observations<T>& data_;
  ByAxis<Tall<T>> factors_;
  bool skips_absent_;
  bool summarises_zeros_ = false;
  ByAxis<PerLine<ErrorSums>> sums_;
  std::vector<ErrorSums> crossing_;
  BatchSlot<T> filled_;
  BatchSlot<T> weights_;
};

}  // namespace detail

/// Collective. The errors of a fit of `a` under the loss `beta`, in one read. Of the options, it
/// takes those that say which entries are known, and the weights.
template <LocalBlock Local, Partition P, Scalar T>
  requires std::same_as<T, typename Local::value_type>
LineErrors<T> line_errors(const DistMatrix<Local, P>& a, const DenseMatrix<T>& w,
                          const DenseMatrix<T>& h, double beta = 2, const Options& options = {}) {
  if (w.layout() != detail::factor_layout(a.layout(), Axis::rows, w.cols()) ||
      h.layout() != detail::factor_layout(a.layout(), Axis::cols, w.cols())) {
    detail::refuse("the factors are not laid out like the matrix");
  }
  const detail::PreparedMatrix<T> matrix{a, AutoBatcher{}, options.weights};
  const detail::Observations<T> data{
      a, matrix.weights, beta, {options.missing, options.observed_only}};
  return detail::ErrorPass<T>{data, w, h}.measure();
}

}  // namespace dnmf
