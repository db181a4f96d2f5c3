// A table whose rows are a row ID, a column ID and a value, as a sparse matrix. A list of edges has
// only the IDs, and each of its values is 1.
#pragma once

#include <dnmf/io/text/table.hpp>

#include <unordered_map>
#include <unordered_set>

namespace dnmf::detail {

/// The IDs along one axis, and the position of each.
class IdIndex {
 public:
  void add(const std::string& id) {
    if (positions_.try_emplace(id).second) bytes_ += 96 + std::ssize(id);
  }

  /// Numbers come first and by value, so that the matrix doesn't depend on the order of the lines.
  void sort() {
    struct Key {
      double number;
      std::pair<const std::string, Index>* entry;
    };
    std::vector<Key> keys;
    keys.reserve(positions_.size());
    for (auto& entry : positions_) {
      const double number = parse_number(entry.first).value_or(HUGE_VAL);
      keys.push_back({std::isnan(number) ? HUGE_VAL : number, &entry});
    }
    std::ranges::sort(keys, [](const Key& a, const Key& b) {
      return std::tie(a.number, a.entry->first) < std::tie(b.number, b.entry->first);
    });
    for (const Key& key : keys) {
      key.entry->second = std::ssize(ids_);
      ids_.push_back(&key.entry->first);
    }
  }

  Index size() const { return std::ssize(positions_); }
  /// About the memory that it takes.
  Index bytes() const { return bytes_; }
  std::optional<Index> find(const std::string& id) const {
    const auto found = positions_.find(id);
    return found == positions_.end() ? std::nullopt : std::optional{found->second};
  }
  std::vector<std::string> labels(Range range) const {
    std::vector<std::string> labels;
    for (Index n = range.begin; n < range.end; ++n) labels.push_back(*ids_[n]);
    return labels;
  }

 private:
  std::unordered_map<std::string, Index> positions_;
  std::vector<const std::string*> ids_;
  Index bytes_ = 0;
};

using IdPair = std::array<std::string, 2>;

/// The row ID and the column ID of a record.
inline IdPair ids_of(std::string_view record, Index offset, const TableLayout& layout) {
  IdPair ids;
  CellReader cells{record, layout.delimiter};
  Index passed = 0;
  for (const std::size_t n : {0, 1}) {
    for (; passed < layout.label_cells[n]; ++passed) cells.next();
    if (cells.done()) throw wrong_length(record, offset, layout);
    ids[n] = cells.next().label();
    ++passed;
    if (ids[n].empty()) throw TextFault(offset, text(", column ", passed, ": the ID is empty"));
  }
  return ids;
}

class TripletFile final : public MatrixFile {
 public:
  using Indexes = std::array<IdIndex, 2>;

  TripletFile(MatrixInfo info, std::shared_ptr<Table> table, std::shared_ptr<Indexes> indexes)
      : MatrixFile(std::move(info)), table_(std::move(table)), indexes_(std::move(indexes)) {}

  void scan_entries(Block block, EntryVisitor visit) override {
    if (block.empty()) return;
    struct alignas(64) Piece {
      std::vector<Entry> entries;
      std::vector<double> value;
    };
    std::vector<Piece> pieces(default_threads());
    const bool has_values = table_->shape().cols > 0;
    // With no cell to parse, a row is still checked for cells beyond its two.
    const Range cells = has_values ? table_->cells_of({0, 1}) : Range{2, 2};
    const auto parse = [&](int thread, std::string_view record, Index offset) {
      const IdPair ids = ids_of(record, offset, table_->layout());
      const auto row = (*indexes_)[0].find(ids[0]);
      const auto col = (*indexes_)[1].find(ids[1]);
      if (!row || !col) refuse(info().name, " changed while it was being read");
      if (!block.rows.contains(*row) || !block.cols.contains(*col)) return;
      Piece& piece = pieces[thread];
      piece.value.clear();
      table_->parse_row(record, offset, cells, piece.value);
      piece.entries.push_back({*row, *col, has_values ? piece.value[0] : 1});
    };
    table_->scan(
        {0, info().entries}, parse, [](int, Range) {},
        [&](int thread, Range) {
          visit(pieces[thread].entries);
          pieces[thread].entries.clear();
        });
  }

 private:
  std::shared_ptr<Table> table_;
  std::shared_ptr<Indexes> indexes_;
};

/// Finds a pair of IDs that comes twice among the first that it is shown, in a few MiB.
class RepeatFinder {
 public:
  void add(const IdPair& ids) {
    if (repeat || seen_.size() == 100'000) return;
    const std::size_t hash = std::hash<std::string>{}(ids[0] + '\0' + ids[1]);
    if (!seen_.insert(hash).second) repeat = ids;
  }

  std::optional<IdPair> repeat;

 private:
  std::unordered_set<std::size_t> seen_;
};

/// Puts the IDs in order, and makes them the matrix's shape and labels.
inline void describe_triplets(const std::shared_ptr<TripletFile::Indexes>& indexes,
                              MatrixInfo& info) {
  for (IdIndex& index : *indexes) index.sort();
  info.format = "triplets";
  info.sparse = true;
  info.shape = {(*indexes)[0].size(), (*indexes)[1].size()};
  info.major = longer_axis(info.shape);
  info.held_bytes = (*indexes)[0].bytes() + (*indexes)[1].bytes();
  info.rows.labels = [indexes](Range rows) { return (*indexes)[0].labels(rows); };
  info.cols.labels = [indexes](Range cols) { return (*indexes)[1].labels(cols); };
}

/// Reads the IDs, which every process holds. `info` has the name and what is known of the table.
inline FilePointer open_triplets(const std::shared_ptr<Table>& table, MatrixInfo info) {
  const auto indexes = std::make_shared<TripletFile::Indexes>();
  RepeatFinder repeats;
  struct alignas(64) Piece {
    std::vector<IdPair> ids;
  };
  std::vector<Piece> pieces(default_threads());
  const auto parse = [&](int thread, std::string_view record, Index offset) {
    pieces[thread].ids.push_back(ids_of(record, offset, table->layout()));
  };
  table->scan(
      {0, table->shape().rows}, parse, [](int, Range) {},
      [&](int thread, Range) {
        for (const IdPair& ids : pieces[thread].ids) {
          for (const std::size_t n : {0, 1}) (*indexes)[n].add(ids[n]);
          repeats.add(ids);
        }
        pieces[thread].ids.clear();
      });
  info.entries = table->shape().rows;
  describe_triplets(indexes, info);
  info.notes.emplace_back("IDs are put in order, and the values of a repeated pair are summed");
  if (table->shape().cols == 0) info.notes.emplace_back("it is a list of edges, each of value 1");
  if (const auto& ids = repeats.repeat) {
    info.repeated_pair = excerpts({(*ids)[0], (*ids)[1]});
    info.warnings.push_back(
        text("the pair ", info.repeated_pair, " comes more than once, and its values are summed"));
  }
  return std::make_shared<TripletFile>(std::move(info), table, indexes);
}

}  // namespace dnmf::detail
