// Another file without some of its rows and columns.
#pragma once

#include <dnmf/io/matrix_file.hpp>

namespace dnmf::detail {

/// The positions that are left along an axis once some are dropped.
class KeptLines {
 public:
  /// `dropped` rises.
  explicit KeptLines(std::vector<Index> dropped) : dropped_(std::move(dropped)) {}

  Index dropped() const { return std::ssize(dropped_); }
  bool keeps(Index stored) const {
    return is_before_all(stored) || !std::ranges::binary_search(dropped_, stored);
  }
  /// How many of the lines before a stored one are kept, which is its new position.
  Index kept_before(Index stored) const {
    if (is_before_all(stored)) return stored;
    return stored - (std::ranges::lower_bound(dropped_, stored) - dropped_.begin());
  }
  Range kept_of(Range stored) const { return {kept_before(stored.begin), kept_before(stored.end)}; }
  /// The least range of stored lines that holds some kept ones.
  Range stored_for(Range kept) const {
    if (kept.empty()) return {};
    return {stored_at(kept.begin), stored_at(kept.end - 1) + 1};
  }

  LabelSource without_dropped(const LabelSource& source) const {
    if (!source) return {};
    return [lines = *this, source](Range kept) {
      const Range stored = lines.stored_for(kept);
      std::vector<std::string> all = source(stored);
      std::vector<std::string> labels;
      for (Index n = 0; n < stored.size(); ++n) {
        if (lines.keeps(stored.begin + n)) labels.push_back(std::move(all[n]));
      }
      return labels;
    };
  }

 private:
  /// What is dropped usually comes last, so this spares most searches.
  bool is_before_all(Index stored) const { return dropped_.empty() || stored < dropped_.front(); }

  Index stored_at(Index kept) const {
    const auto is_before = [&](const Index& line) {
      return line - (&line - dropped_.data()) <= kept;
    };
    return kept + (std::ranges::partition_point(dropped_, is_before) - dropped_.begin());
  }

  std::vector<Index> dropped_;
};

class SubsetFile final : public MatrixFile {
 public:
  SubsetFile(FilePointer file, KeptLines rows, KeptLines cols)
      : MatrixFile(described(file->info(), rows, cols)),
        file_(std::move(file)),
        rows_(std::move(rows)),
        cols_(std::move(cols)) {}

  void scan_tiles(Block block, TileVisitor visit) override {
    file_->scan_tiles(stored_for(block), [&](Block stored, DenseView<const double> tile) {
      const Block where{rows_.kept_of(stored.rows), cols_.kept_of(stored.cols)};
      if (where.empty()) return;
      if (where.shape() == stored.shape()) return visit(where, tile);
      const auto rows = kept_offsets(rows_, stored.rows);
      const auto cols = kept_offsets(cols_, stored.cols);
      std::vector<double> values(where.shape().size());
      const auto kept = packed_view(values.data(), where.shape(), info().major);
      for_each_entry(kept, [&](Index i, Index j, double) { kept(i, j) = tile(rows[i], cols[j]); });
      visit(where, kept);
    });
  }
  void scan_entries(Block block, EntryVisitor visit) override {
    file_->scan_entries(stored_for(block), [&](std::span<Entry> all) { visit(kept_of(all)); });
  }
  void survey(const AnyCommunicator& comm, EntryVisitor visit) override {
    file_->survey(comm, [&](std::span<Entry> all) { visit(kept_of(all)); });
  }

 private:
  static MatrixInfo described(MatrixInfo info, const KeptLines& rows, const KeptLines& cols) {
    info.shape = {info.shape.rows - rows.dropped(), info.shape.cols - cols.dropped()};
    for (const Axis axis : {Axis::rows, Axis::cols}) {
      const KeptLines& lines = axis == Axis::rows ? rows : cols;
      info.along(axis).labels = lines.without_dropped(info.along(axis).labels);
      info.along(axis).types = lines.without_dropped(info.along(axis).types);
      info.along(axis).groups = lines.without_dropped(info.along(axis).groups);
    }
    return info;
  }

  static std::vector<Index> kept_offsets(const KeptLines& lines, Range stored) {
    std::vector<Index> offsets;
    for (Index n = 0; n < stored.size(); ++n) {
      if (lines.keeps(stored.begin + n)) offsets.push_back(n);
    }
    return offsets;
  }

  Block stored_for(Block block) const {
    return {rows_.stored_for(block.rows), cols_.stored_for(block.cols)};
  }
  std::span<Entry> kept_of(std::span<Entry> entries) const {
    std::size_t count = 0;
    for (const Entry entry : entries) {
      if (!rows_.keeps(entry.row) || !cols_.keeps(entry.col)) continue;
      entries[count++] = {rows_.kept_before(entry.row), cols_.kept_before(entry.col), entry.value};
    }
    return entries.first(count);
  }

  FilePointer file_;
  KeptLines rows_;
  KeptLines cols_;
};

}  // namespace dnmf::detail
