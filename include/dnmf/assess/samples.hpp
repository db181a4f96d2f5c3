// Goes through a matrix one whole row or column at a time, in any layout and within a memory cap.
#pragma once

#include <dnmf/assess/sample_fit.hpp>
#include <dnmf/assess/tall.hpp>
#include <dnmf/objective/objective.hpp>
#include <dnmf/view/survey.hpp>

namespace dnmf::detail {

/// Is told the share of some work that is done, on every process. What it throws ends the work.
using ShareDone = std::function<void(double)>;

/// A matrix with all that says how its entries count.
template <Scalar T>
struct Observations {
  AnyMatrix<T> a;
  std::optional<AnyMatrix<T>> weights{};  ///< laid out like it
  double beta = 2;
  Known known{};
  Budget budget{};

  /// Collective. Whether the entries that are not stored are unknown.
  bool skips_absent() const {
    const bool is_sparse = !a.block().empty() && BlockReader<T>{a}.is_sparse();
    return known.observed_only && max_of<Index>(a.comm(), is_sparse ? 1 : 0) > 0;
  }
};

/// The rows (for Axis::rows) or columns of a matrix. Processes that each hold a part of the same
/// samples share them out, and send each other those parts.
template <Scalar T>
class Samples {
 public:
  /// It gets the thread, the sample's number and its known entries, and writes its results.
  using Visit = FunctionRef<void(int, Index, std::span<const SampleEntry>, std::span<double>)>;

  /// Collective.
  Samples(const Observations<T>& data, Axis axis)
      : data_(data),
        axis_(axis),
        sharers_(sharers_of(data.a.comm(), data.a.layout().grid, axis)),
        skips_absent_(data.skips_absent()) {
    if (max_of<Index>(comm(), layout().is_first_copy(comm().rank()) ? 0 : 1) > 0) {
      refuse("a replicated matrix can't be worked on by several processes: resplit it");
    }
  }

  /// If it is not empty, a sample's zeros are given only at these positions, which rise.
  std::vector<SampleEntry> thinned_zeros;

  /// Collective. Visits each sample on one of the processes, and gives its results, as many as the
  /// width of each of `results` in turn, to all that hold it. It calls `evict` after each piece.
  void for_each(std::span<const Tall<T>> results, Visit visit, const ShareDone& tell,
                FunctionRef<void()> evict) const {
    const Index pieces = count_pieces(results);
    for (Index piece = 0; piece < pieces; ++piece) {
      const auto lines_of = [&](int rank) {
        const Range all = layout().range(rank, axis_);
        return even_part(all.size(), pieces, piece).shifted(all.begin);
      };
      const auto wanted = [&](int rank) {
        const Range lines = lines_of(rank);
        const Index place = layout().grid.position(rank, other(axis_));
        const Range own = even_part(lines.size(), sharers_.size(), place).shifted(lines.begin);
        return Block::oriented(axis_, own, {0, length()});
      };
      Piece whole{wanted(comm().rank()).along(axis_), fetch(data_.a, wanted)};
      if (data_.weights) whole.weights = fetch(*data_.weights, wanted);
      together(comm(), [&] { visit_piece(whole, results, visit); });
      const Range lines = lines_of(comm().rank());
      for (const Tall<T>& result : results) {
        if (!lines.empty()) {
          sum_in_place(sharers_,
                       std::span(&result.at(lines.begin, 0), lines.size() * result.width));
        }
        result.evict();
      }
      evict();
      together(comm(), [&] {
        if (tell) tell((piece + 1.0) / pieces);
      });
    }
  }

 private:
  /// Some whole samples, each a compressed line.
  struct Piece {
    Range lines;
    SparseBlock<T> values;
    SparseBlock<T> weights{};
  };

  const AnyCommunicator& comm() const { return data_.a.comm(); }
  const Layout& layout() const { return data_.a.layout(); }
  Index length() const { return data_.a.shape().along(other(axis_)); }

  Index count_pieces(std::span<const Tall<T>> results) const {
    constexpr Index most_lines = 8_KiB;  // so that progress is told, and a stop heard, often enough
    const Block mine = data_.a.block();
    const Index lines = mine.along(axis_).size();
    // An entry is held as it is read, as it is sent and as it is compressed.
    Index bytes = BlockReader<T>{data_.a}.entries(mine) * 3 * (size_of<T> + 4);
    if (data_.weights) bytes += BlockReader<T>{*data_.weights}.entries(mine) * 3 * (size_of<T> + 4);
    for (const Tall<T>& result : results) bytes += lines * result.width * size_of<T>;
    return max_of(comm(),
                  std::max(bytes / (4 * data_.budget.piece_bytes()), lines / most_lines) + 1);
  }

  SparseBlock<T> fetch(const AnyMatrix<T>& matrix, WantedBlocks wanted) const {
    if (layout().is_cut(other(axis_))) return fetch_sparse(matrix, wanted, axis_);
    return together(comm(), [&] {
      const Block block = wanted(comm().rank());
      BatchSlot<T> read, joined;
      BlockReader<T> reader{matrix};
      std::vector<std::pair<Batch<T>, Block>> parts;
      if (!block.empty()) parts.emplace_back(reader.read(block, read), Block::whole(block.shape()));
      const SparseView<T> view = join<T>(parts, block.shape(), axis_, joined);
      return SparseBlock<T>{view, joined.storage()};
    });
  }

  void visit_piece(const Piece& piece, std::span<const Tall<T>> results, Visit visit) const {
    Index width = 0;
    for (const Tall<T>& result : results) width += result.width;
    const int threads =
        static_cast<int>(std::clamp<Index>(piece.lines.size(), 1, data_.budget.threads));
    on_threads(threads, [&](int thread) {
      std::vector<SampleEntry> entries;
      std::vector<double> found;
      for (Index line = piece.lines.begin + thread; line < piece.lines.end; line += threads) {
        check_interruption();
        list_entries(piece, line, entries);
        found.assign(width, 0);
        visit(thread, line, entries, found);
        for (auto value = found.begin(); const Tall<T>& result : results) {
          for (Index c = 0; c < result.width; ++c) result.at(line, c) = static_cast<T>(*value++);
        }
      }
    });
  }

  /// Throws for an entry that no fit could take.
  void list_entries(const Piece& piece, Index line, std::vector<SampleEntry>& entries) const {
    const Index row = line - piece.lines.begin;
    const auto as_rows = [&](const SparseBlock<T>& block) {
      return axis_ == Axis::rows ? block.view() : block.view().transposed();
    };
    const SparseView<T> values = as_rows(piece.values);
    const Batch<T> weights = as_rows(piece.weights);
    const SurveyRules rules{.allows_nan = data_.known.missing, .allows_zero = data_.beta > 0};
    const auto add = [&](Index j, T value, double count) {
      const auto place = axis_ == Axis::rows ? std::pair{line, j} : std::pair{j, line};
      const T weight = data_.weights ? value_at(weights, row, j) : 1;
      if (!(weight >= 0) || std::isinf(weight)) check_entry(weight, place, {.of_weights = true});
      if (!(value > 0) || std::isinf(value)) check_entry(value, place, rules);
      if (weight > 0 && !std::isnan(value)) entries.push_back({j, value, weight, count});
    };
    Index next = 0;
    const auto add_zeros_before = [&](Index end) {
      for (; thinned_zeros.empty() && !skips_absent_ && next <= end; ++next) {
        if (next < end) add(next, 0, 1);
      }
      for (; !skips_absent_ && next < std::ssize(thinned_zeros); ++next) {
        const SampleEntry& zero = thinned_zeros[next];
        if (zero.position > end) break;
        if (zero.position < end) add(zero.position, 0, zero.count);
      }
    };
    entries.clear();
    for (Index e = values.offsets[row]; e < values.offsets[row + 1]; ++e) {
      if (values.values[e] == 0 && !skips_absent_) continue;
      add_zeros_before(values.indices[e]);
      add(values.indices[e], values.values[e], 1);
    }
    add_zeros_before(length());
  }

  const Observations<T>& data_;
  Axis axis_;
  AnyCommunicator sharers_;
  bool skips_absent_;
};

}  // namespace dnmf::detail
