// Several files as one matrix.
#pragma once

#include <dnmf/io/stack/parts.hpp>

#include <numeric>

namespace dnmf::detail {

/// Opens each file only while a block that reaches it is read.
class StackedFile final : public MatrixFile {
 public:
  StackedFile(MatrixInfo info, std::shared_ptr<Parts> parts)
      : MatrixFile(std::move(info)), parts_(std::move(parts)) {}

  void scan_tiles(Block block, TileVisitor visit) override {
    for_each_number(block, [&](Index number) {
      const Reached part = reach(number, block);
      part.open->file->scan_tiles(part.stored, [&](Block stored, DenseView<const double> tile) {
        if (!part.is_reordered()) return visit(part.joined(stored), tile);
        visit_reordered(part, stored, tile, visit);
      });
      part.open->file->info().stamp.check();
    });
  }

  void scan_entries(Block block, EntryVisitor visit) override {
    for_each_number(block, [&](Index number) {
      const Reached part = reach(number, block);
      part.open->file->scan_entries(part.stored, [&](std::span<Entry> entries) {
        std::size_t count = 0;
        for (const Entry entry : entries) {
          const Index row = part.place(Axis::rows, entry.row);
          const Index col = part.place(Axis::cols, entry.col);
          if (block.rows.contains(row) && block.cols.contains(col)) {
            entries[count++] = {row, col, entry.value};
          }
        }
        visit(entries.first(count));
      });
      part.open->file->info().stamp.check();
    });
  }

  void survey(const AnyCommunicator& comm, EntryVisitor visit) override {
    together(comm, [&] {
      const Range mine = even_part(parts_->size(), comm.size(), comm.rank());
      for (Index number = mine.begin; number < mine.end; ++number) {
        scan_entries(parts_->block_of(number), visit);
      }
    });
  }

  bool for_each_part(Block block, PartVisitor visit) override {
    bool is_in_order = true;
    for_each_number(block, [&](Index number) {
      is_in_order = is_in_order && !parts_->is_reordered(number, Axis::rows) &&
                    !parts_->is_reordered(number, Axis::cols);
    });
    if (!is_in_order) return false;
    for_each_number(block, [&](Index number) {
      const Reached part = reach(number, block);
      visit(part.open->file, part.stored, part.wanted);
      part.open->file->info().stamp.check();
    });
    return true;
  }

 private:
  /// A file, and what is wanted of it.
  struct Reached {
    std::shared_ptr<const Parts::Open> open;
    Block all;     ///< of the matrix, that the file holds
    Block wanted;  ///< of the matrix
    Block stored;  ///< the least block of the file that holds what is wanted

    const Parts::Places& places(Axis axis) const {
      return axis == Axis::rows ? open->rows : open->cols;
    }
    bool is_reordered() const { return !open->rows.empty() || !open->cols.empty(); }
    /// The line of the matrix that a line of the file is.
    Index place(Axis axis, Index line) const {
      return all.along(axis).begin + (places(axis).empty() ? line : places(axis)[line]);
    }
    /// Of a file that is not reordered.
    Block joined(Block some) const {
      return {some.rows.shifted(all.rows.begin), some.cols.shifted(all.cols.begin)};
    }
  };

  /// Visits the files that hold a block, row by row.
  void for_each_number(Block block, FunctionRef<void(Index)> visit) const {
    const Range down = parts_->bands_of(Axis::rows, block.rows);
    const Range across = parts_->bands_of(Axis::cols, block.cols);
    for (Index i = down.begin; i < down.end; ++i) {
      for (Index j = across.begin; j < across.end; ++j) visit(i * parts_->grid().cols + j);
    }
  }

  Reached reach(Index number, Block block) {
    const Block all = parts_->block_of(number);
    Reached part{parts_->open(number), all, block.overlap(all), block.overlap(all).within(all)};
    if (!part.open->rows.empty()) part.stored.rows = {0, all.rows.size()};
    if (!part.open->cols.empty()) part.stored.cols = {0, all.cols.size()};
    return part;
  }

  /// Puts a tile's lines in the matrix's order, and passes on each unbroken run of them.
  static void visit_reordered(const Reached& part, Block stored, DenseView<const double> tile,
                              TileVisitor visit) {
    struct Sorted {
      std::vector<std::pair<Index, Index>> lines;  ///< each one's place, and its offset in the tile
      std::vector<Range> runs;                     ///< of `lines`

      Range places(Range run) const {
        return {lines[run.begin].first, lines[run.end - 1].first + 1};
      }
    };
    const auto sorted = [&](Axis axis) {
      Sorted found;
      for (Index n = 0; n < stored.along(axis).size(); ++n) {
        const Index place = part.place(axis, stored.along(axis).begin + n);
        if (part.wanted.along(axis).contains(place)) found.lines.emplace_back(place, n);
      }
      std::ranges::sort(found.lines);
      for (Index n = 0; n < std::ssize(found.lines); ++n) {
        if (n == 0 || found.lines[n].first != found.lines[n - 1].first + 1)
          found.runs.push_back({n, n});
        ++found.runs.back().end;
      }
      return found;
    };
    const Sorted rows = sorted(Axis::rows);
    const Sorted cols = sorted(Axis::cols);
    const Shape shape{std::ssize(rows.lines), std::ssize(cols.lines)};
    std::vector<double> values(shape.size());
    const auto gathered = packed_view(values.data(), shape, tile.major());
    for_each_entry(gathered, [&](Index i, Index j, double) {
      gathered(i, j) = tile(rows.lines[i].second, cols.lines[j].second);
    });
    for (const Range down : rows.runs) {
      for (const Range across : cols.runs) {
        visit({rows.places(down), cols.places(across)}, gathered.slice({down, across}));
      }
    }
  }

  std::shared_ptr<Parts> parts_;
};

/// The labels, or the types, of all the bands in turn.
inline LabelSource stacked_labels(const std::shared_ptr<Parts>& parts, Axis axis,
                                  LabelSource AxisInfo::* kind) {
  return [=](Range range) {
    std::vector<std::string> labels;
    const Range bands = parts->bands_of(axis, range);
    for (Index band = bands.begin; band < bands.end; ++band) {
      const Range lines = parts->lines_of(axis, band);
      const auto part = parts->open(parts->leader_of(axis, band));
      std::ranges::move(
          (part->file->info().along(axis).*kind)(range.overlap(lines).shifted(-lines.begin)),
          std::back_inserter(labels));
    }
    return labels;
  };
}

}  // namespace dnmf::detail
