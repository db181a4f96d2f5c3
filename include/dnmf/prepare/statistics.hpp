// What preparing needs to know of a view's rows and columns, in as few reads as memory allows.
#pragma once

#include <dnmf/linalg/moments.hpp>
#include <dnmf/prepare/groups.hpp>
#include <dnmf/view/view.hpp>

#include <functional>

namespace dnmf::detail {

/// How a view is read while something is learnt from it.
struct Learning {
  bool allows_nan = false;     ///< NaN is an unknown value, and is left out of all statistics
  bool observed_only = false;  ///< so is an entry that a sparse matrix doesn't store
  bool single = false;         ///< whether the values were once rounded to float32
  /// Called for each batch, so that it may throw to interrupt. It must not communicate.
  std::function<void()> poll{};
  RowGroups groups{};  ///< of the view's rows, within which deviations are taken
};

/// Collective. The processes that, with this one, hold each part of `axis` once.
template <Scalar T>
AnyCommunicator parts_along(const MatrixView<T>& view, Axis axis) {
  if (!view.layout().is_cut(axis)) return SelfCommunicator{};
  return sharers_of(view.comm(), view.layout().grid, other(axis));
}

/// Collective. Reads some of this process's columns: all of them, if rows are being measured. It
/// calls visit(i, j, value), counted from their corner, on threads that each have their own lines
/// of `axis`. `per_row` is what the visitor touches of each row.
template <Scalar T, std::invocable<Index, Index, T> Visit>
void read_columns(MatrixView<T>& view, const Learning& how, Range cols, Axis axis,
                  const PerLine<double>& per_row, const Visit& visit) {
  const Range rows = view.block().rows;
  const AnyMatrix<T> part{SelfCommunicator{},
                          {{}, {rows.begin, rows.end}, {cols.begin, cols.end}},
                          StreamedBlock<T>{together(view.comm(), [&] { return view.source(); })}};
  const Index bytes =
      std::max(view.budget().piece_bytes(), view.is_measuring() ? cols.size() * size_of<T> : 0);
  together(view.comm(), [&] {
    BlockReader<T>{part}.for_each_batch(bytes, [&](const Batch<T>& batch, Block where) {
      if (how.poll) how.poll();
      const Block place = where.within(part.block()), whole = Block::whole(where.shape());
      share_out(view.budget().threads, whole.along(axis).size(), [&](int, Range lines) {
        linalg::for_each_entry_in(batch, Block::oriented(axis, lines, whole.along(other(axis))),
                                  [&](Index i, Index j, T value) {
                                    visit(place.rows.begin + i, place.cols.begin + j, value);
                                  });
      });
      per_row.evict();
      how.groups.of_row.evict();
    });
  });
  view.end_measuring();
}

/// Collective. Reads the view if it has rows still to measure, so that any block may then be read.
template <Scalar T>
void finish_measuring(MatrixView<T>& view, const Learning& how) {
  if (!view.is_measuring()) return;
  read_columns(view, how, view.block().cols, Axis::rows, {}, [](Index, Index, T) {});
}

/// Collective. The factors that give this process's rows a size. Where the view's lines are whole
/// rows, nothing is read now: the next read fills each factor in as its row goes by.
template <Scalar T>
PerLine<double> row_factors(MatrixView<T>& view, const Learning& how, RowSize size) {
  PerLine<double> factors = together(
      view.comm(), [&] { return PerLine<double>{view.block().rows.size(), view.budget()}; });
  const bool has_whole_rows = BlockReader<T>{view.input()}.major() == Axis::rows &&
                              !view.layout().is_cut(Axis::cols) && !view.may_be_made_on_device() &&
                              view.shape().cols * size_of<double> <= view.budget().list_bytes();
  if (max_of<Index>(view.comm(), has_whole_rows ? 0 : 1) == 0) {
    view.add(MeasureRows{size, factors});
    return factors;
  }
  if (const auto a = view.on_device()) {
    together(view.comm(), [&] {
      const int power = size.norm == RowSize::Norm::sum ? 1 : 2;
      std::ranges::copy(DeviceSums<T>{*a, view.gpu}(Axis::rows, {.power = power}), factors.data());
    });
  } else {
    read_columns(view, how, view.block().cols, Axis::rows, factors,
                 [&](Index i, Index, T value) { factors[i] += size.term(value); });
  }
  const AnyCommunicator parts = parts_along(view, Axis::cols);
  for_each_piece({0, factors.size()}, 64_KiB, [&](Range rows) {
    const std::span<double> totals(&factors[rows.begin], rows.size());
    sum_in_place(parts, totals);
    for (double& total : totals) total = size.factor(total);
    factors.evict();
  });
  return factors;
}

/// Of all the columns of a view, over their known entries. A list that wasn't asked for is empty.
struct ColumnStatistics {
  struct Wanted {
    bool counts = false;
    bool divisors = false;
    bool dispersion = false;
  };

  PerLine<double> known;  ///< with `counts`: how many entries are, and how many of them are not 0
  PerLine<double> nonzero;
  /// The standard deviation, pooled over the groups; or 1 for a column that is constant in each.
  PerLine<double> divisors;
  PerLine<double> stored;  ///< how many entries this process's block has, if it is sparse

  // Below, each column has a value for each group, side by side.

  PerLine<double> deviations;  ///< with `divisors` and groups; 0 where the column is constant
  PerLine<double> means;       ///< with `dispersion`: once every row sums to a million
  PerLine<double> variances;

  void select(const Picks& kept, const Budget& budget) {
    if (kept.is_all()) return;
    if (const Index groups = deviations.size() / kept.among(); groups > 0) {
      deviations = picked_by_group(deviations, groups, kept, {0, kept.size()}, budget);
    }
    for (PerLine<double>* list : {&known, &nonzero, &divisors, &stored}) {
      if (list->size() > 0) *list = picked(*list, kept, {0, kept.size()}, budget);
    }
    means = variances = {};  // the rows' sums are no longer what they were
  }
};

/// The running sums of a strip of this process's columns, with each column's groups side by side.
template <Scalar T>
class ColumnSums {
 public:
  static constexpr Index column_bytes(ColumnStatistics::Wanted wanted) {
    return size_of<Counts> + size_of<linalg::LineSums> * (wanted.divisors + wanted.dispersion);
  }

  ColumnSums(Range cols, Index groups, ColumnStatistics::Wanted wanted)
      : cols_(cols),
        groups_(groups),
        counts_(cols.size() * groups),
        plain_(wanted.divisors ? counts_.size() : 0),
        shares_(wanted.dispersion ? counts_.size() : 0) {}

  /// Collective. `row_factors` make each row sum to a million, if the dispersion is wanted.
  void read(MatrixView<T>& view, const Learning& how, const PerLine<double>& row_factors) {
    const Range rows = view.block().rows;
    if (const auto a = groups_ == 1 ? view.on_device() : std::nullopt) {
      const Range own = cols_.shifted(-view.block().cols.begin);
      together(view.comm(), [&] { add_on_device({*a, view.gpu}, own, row_factors); });
    } else {
      add_on_host(view, how, row_factors);
    }
    const std::vector<Index> sizes = how.groups.sizes_among(rows);
    for (Index j = 0; j < std::ssize(counts_) && !how.observed_only; ++j) {
      const Index zeros = sizes[j % groups_] - counts_[j].stored;
      counts_[j].known += zeros;
      if (zeros > 0 && !plain_.empty()) plain_[j].add(0, zeros);
      if (zeros > 0 && !shares_.empty()) shares_[j].add(0, zeros);
    }
  }

  /// Collective over the processes that hold these columns. Fills in their part of the lists.
  void write(const AnyCommunicator& holders, const Learning& how, const ColumnStatistics& all) {
    linalg::merge(holders, plain_);
    linalg::merge(holders, shares_);
    const auto fill = [&](const PerLine<double>& list, Index width, FunctionRef<double(Index)> of) {
      if (list.size() == 0) return std::span<double>{};
      const std::span<double> mine(list.data() + cols_.begin * width, cols_.size() * width);
      for (Index n = 0; n < std::ssize(mine); ++n) mine[n] = of(n);
      list.evict();
      return mine;
    };
    const auto count = [&](const PerLine<double>& list, Index Counts::* kind) {
      return fill(list, 1, [&](Index j) {
        Index sum = 0;
        for (Index g = 0; g < groups_; ++g) sum += counts_[j * groups_ + g].*kind;
        return static_cast<double>(sum);
      });
    };
    count(all.stored, &Counts::stored);
    sum_in_place(holders, count(all.known, &Counts::known));
    sum_in_place(holders, count(all.nonzero, &Counts::nonzero));
    fill(all.divisors, 1, [&](Index j) { return divisor(j, how); });
    fill(all.deviations, groups_, [&](Index n) { return deviation(n, how); });
    fill(all.means, groups_, [&](Index n) { return shares_[n].count > 0 ? shares_[n].mean() : 0; });
    fill(all.variances, groups_,
         [&](Index n) { return shares_[n].count > 0 ? shares_[n].variance() : 0; });
    for (const auto* list : {&all.known, &all.nonzero}) list->evict();
  }

 private:
  struct Counts {
    Index stored = 0;
    Index known = 0;
    Index nonzero = 0;
  };

  /// Collective.
  void add_on_host(MatrixView<T>& view, const Learning& how, const PerLine<double>& row_factors) {
    const Range rows = view.block().rows;
    read_columns(view, how, cols_, Axis::cols, row_factors, [&](Index i, Index column, T value) {
      const Index j = groups_ == 1 ? column : column * groups_ + how.groups.of_row[rows.begin + i];
      ++counts_[j].stored;
      if (std::isnan(value)) return;
      ++counts_[j].known;
      counts_[j].nonzero += value != 0 ? 1 : 0;
      if (!plain_.empty()) plain_[j].add(value);
      if (!shares_.empty()) shares_[j].add(value * row_factors[i]);
    });
  }

  /// `own` is the strip within the block. Each column's origin is its mean.
  void add_on_device(const DeviceSums<T>& sums, Range own, const PerLine<double>& row_factors) {
    using Kind = typename EntryTerm<T>::Kind;
    const auto all = sums(Axis::cols, {.kind = Kind::stored}),
               known = sums(Axis::cols, {.power = 0}),
               filled = sums(Axis::cols, {.kind = Kind::nonzero});
    for (Index j = own.begin; j < own.end; ++j) {
      counts_[j - own.begin] = {std::llround(all[j]), std::llround(known[j]),
                                std::llround(filled[j])};
    }
    const auto fill = [&](std::vector<linalg::LineSums>& lines, const double* scales) {
      if (lines.empty()) return;
      std::vector<double> means = sums(Axis::cols, {.row_scales = scales});
      for (std::size_t j = 0; j < means.size(); ++j) means[j] /= std::max(known[j], 1.0);
      const auto deviations = [&](int to) {
        return sums(Axis::cols,
                    {.power = to, .row_scales = scales, .column_origins = means.data()});
      };
      const auto first = deviations(1), second = deviations(2);
      for (Index j = own.begin; j < own.end; ++j) {
        lines[j - own.begin] = {known[j], means[j], first[j], second[j]};
      }
    };
    fill(plain_, nullptr);
    fill(shares_, row_factors.data());
  }

  double deviation(Index n, const Learning& how) const {
    const double spread = how.single ? plain_[n].spread<float>() : plain_[n].spread<T>();
    return std::isnormal(spread) ? spread : 0;
  }

  double divisor(Index j, const Learning& how) const {
    double rows = 0, pooled = 0;
    for (Index n = j * groups_; n < (j + 1) * groups_; ++n) rows += plain_[n].count;
    for (Index n = j * groups_; n < (j + 1) * groups_ && rows > 0; ++n) {
      pooled = std::hypot(pooled, deviation(n, how) * std::sqrt(plain_[n].count / rows));
    }
    return std::isnormal(pooled) ? pooled : 1;
  }

  Range cols_;
  Index groups_;
  std::vector<Counts> counts_;
  std::vector<linalg::LineSums> plain_;
  std::vector<linalg::LineSums> shares_;
};

/// Collective. It takes one read, and one more for the dispersion unless lines are whole rows.
/// Where the sums of all columns would exceed the cap, strips of columns are read in turn.
template <Scalar T>
ColumnStatistics column_statistics(MatrixView<T>& view, const Learning& how,
                                   ColumnStatistics::Wanted wanted) {
  const AnyCommunicator& comm = view.comm();
  const Budget& budget = view.budget();
  const PerLine<double> shares =
      wanted.dispersion ? row_factors(view, how, {.target = 1e6}) : PerLine<double>{};
  const Range mine = view.block().cols;
  const Index room = budget.sums_bytes();
  const Index groups = how.groups.count();
  const Index strips =
      max_of(comm, mine.size() * groups * ColumnSums<T>::column_bytes(wanted) / room + 1);
  if (strips > 1) finish_measuring(view, how);

  ColumnStatistics all = together(comm, [&] {
    const auto list = [&](bool is_wanted, Index width = 1) {
      return PerLine<double>{is_wanted ? view.shape().cols * width : 0, budget};
    };
    return ColumnStatistics{.known = list(wanted.counts),
                            .nonzero = list(wanted.counts),
                            .divisors = list(wanted.divisors),
                            .stored = list(view.is_sparse()),
                            .deviations = list(wanted.divisors && !how.groups.empty(), groups),
                            .means = list(wanted.dispersion, groups),
                            .variances = list(wanted.dispersion, groups)};
  });
  const AnyCommunicator holders = parts_along(view, Axis::rows);
  for (Index strip = 0; strip < strips; ++strip) {
    const Range cols = even_part(mine.size(), strips, strip).shifted(mine.begin);
    auto sums = together(comm, [&] { return ColumnSums<T>{cols, groups, wanted}; });
    sums.read(view, how, shares);
    sums.write(holders, how, all);
  }

  // Every process must have the same bits, since each decides from them which columns stay.
  const AnyCommunicator others = parts_along(view, Axis::cols);
  for (const auto* list :
       {&all.known, &all.nonzero, &all.divisors, &all.deviations, &all.means, &all.variances}) {
    for_each_piece({0, comm.size() > 1 ? list->size() : 0}, 64_KiB, [&](Range cols) {
      const std::span<double> values(list->data() + cols.begin, cols.size());
      sum_in_place(others, values);
      comm.broadcast(std::as_writable_bytes(values), 0);
      list->evict();
    });
  }
  return all;
}

}  // namespace dnmf::detail
