// The layouts that binary formats come down to: packed lines, compressed lines and lists.
#pragma once

#include <dnmf/io/matrix_file.hpp>

namespace dnmf::detail {

/// Dense lines, one after another.
class PackedFile final : public MatrixFile {
 public:
  PackedFile(MatrixInfo info, Array values)
      : MatrixFile(described(std::move(info), values)), arrays_{std::move(values)} {
    if (arrays_.values.size != shape().size()) {
      refuse(this->info().name, " holds ", arrays_.values.size, " numbers, not ", shape());
    }
  }

  const Arrays* arrays() const override { return &arrays_; }

  void scan_tiles(Block block, TileVisitor visit) override {
    const Array& values = arrays_.values;
    const Axis major = info().major;
    const Index width = shape().along(other(major));
    const Index wanted = block.along(other(major)).size();
    // A short gap between lines costs less to read than to step over.
    const bool with_gaps = (width - wanted) * values.type.bytes <= 2_KiB && width <= tile_size;
    const Shape tile = strip_shape(major, with_gaps ? width : wanted, tile_size);

    std::vector<std::vector<double>> buffers(values.threads());
    for_each_tile(block, major, tile, values.threads(), [&](int thread, Block where) {
      const Range lines = where.along(major);
      const Range across = where.along(other(major));
      const Index stride = with_gaps ? width : across.size();
      std::vector<double>& buffer = buffers[thread];
      buffer.resize(lines.size() * stride);
      for_each_piece(lines, with_gaps ? lines.size() : 1, [&](Range run) {
        values.read({run.begin * width + across.begin, (run.end - 1) * width + across.end},
                    buffer.data() + (run.begin - lines.begin) * stride);
      });
      const DenseView<const double> view{buffer.data(), lines.size(), across.size(), stride};
      visit(where, major == Axis::rows ? view : view.transposed());
    });
  }

 private:
  static constexpr Index tile_size = 32768;

  static MatrixInfo described(MatrixInfo info, const Array& values) {
    info.seekable = values.bytes->seeks();
    info.set_type(values.type);
    return info;
  }

  Arrays arrays_;
};

[[noreturn]] inline void refuse_offset(const MatrixInfo& info, Index line) {
  refuse(info.name, " is damaged: its offsets fall, or pass its ", info.entries, " entries, at ",
         line_name(info.major), " ", line, " (counting from 0)");
}

/// Where some lines of a compressed file lie among its entries.
inline Range stored_range(const MatrixFile& file, Range lines) {
  const Array& offsets = file.arrays()->offsets;
  const Range stored{offsets.at(lines.begin), offsets.at(lines.end)};
  if (stored.begin < 0) refuse_offset(file.info(), lines.begin);
  if (stored.end < stored.begin || stored.end > file.info().entries) {
    refuse_offset(file.info(), lines.end);
  }
  return stored;
}

/// CSR or CSC. A line's indices may be in any order, and may repeat.
class CompressedFile final : public MatrixFile {
 public:
  CompressedFile(MatrixInfo info, Arrays arrays)
      : MatrixFile(described(std::move(info), arrays)), arrays_(std::move(arrays)) {
    const std::string& name = this->info().name;
    const Index lines = shape().along(this->info().major);
    if (arrays_.offsets.type.kind == 'f' || arrays_.indices.type.kind == 'f') {
      refuse(name, " is damaged: its offsets and indices must be integers");
    }
    if (arrays_.offsets.size != lines + 1 || arrays_.indices.size != arrays_.values.size) {
      refuse(name, " is damaged: a matrix of ", shape(), " can't have ", arrays_.offsets.size,
             " offsets, ", arrays_.indices.size, " indices and ", arrays_.values.size, " values");
    }
    if (arrays_.offsets.at(0) != 0 || arrays_.offsets.at(lines) != arrays_.values.size) {
      refuse(name, " is damaged: its offsets must run from 0 to its ", arrays_.values.size,
             " entries");
    }
  }

  const Arrays* arrays() const override { return &arrays_; }

  void scan_entries(Block block, EntryVisitor visit) override {
    if (block.empty()) return;
    const bool by_rows = info().major == Axis::rows;
    const Range lines = block.along(info().major);
    const Index width = shape().along(other(info().major));
    const Range stored = stored_range(*this, lines);
    Cursor<Index> offsets{arrays_.offsets, {lines.begin + 1, lines.end + 1}};
    Cursor<Index> indices{arrays_.indices, stored};
    Cursor<double> values{arrays_.values, stored};
    EntryBuffer out{block, visit};
    for (Index line = lines.begin, entry = stored.begin; line < lines.end; ++line) {
      const Index end = offsets.next();
      if (end < entry || end > stored.end) refuse_offset(info(), line);
      for (; entry < end; ++entry) {
        const Index index = indices.next();
        if (index < 0 || index >= width) {
          refuse(info().name, " is damaged: ", line_name(info().major), " ", line,
                 " has the index ", index, ", outside 0 to ", width - 1);
        }
        out.add(by_rows ? line : index, by_rows ? index : line, values.next());
      }
    }
    out.flush();
  }

 private:
  static MatrixInfo described(MatrixInfo info, const Arrays& arrays) {
    info.sparse = true;
    info.entries = arrays.values.size;
    info.seekable = arrays.values.bytes->seeks() && arrays.indices.bytes->seeks();
    info.set_type(arrays.values.type);
    return info;
  }

  Arrays arrays_;
};

/// Whether the file is compressed along `major` and the indices of these lines rise.
inline bool is_sorted(const MatrixFile& file, Axis major, Range lines) {
  if (!file.info().sparse || file.arrays() == nullptr || file.info().major != major) return false;
  const Range stored = stored_range(file, lines);
  Cursor<Index> offsets{file.arrays()->offsets, {lines.begin + 1, lines.end + 1}};
  Cursor<Index> indices{file.arrays()->indices, stored};
  for (Index line = lines.begin, entry = stored.begin; line < lines.end; ++line) {
    const Index end = offsets.next();
    if (end < entry || end > stored.end) refuse_offset(file.info(), line);
    for (Index before = -1; entry < end; ++entry) {
      const Index index = indices.next();
      if (index <= std::exchange(before, index)) return false;
    }
  }
  return true;
}

/// A sparse matrix that can only be listed from start to end.
class ListedFile final : public MatrixFile {
 public:
  using Lister = std::function<void(EntryBuffer&)>;

  ListedFile(MatrixInfo info, Lister list) : MatrixFile(std::move(info)), list_(std::move(list)) {}

  void scan_entries(Block block, EntryVisitor visit) override {
    if (block.empty()) return;
    EntryBuffer out{block, visit};
    list_(out);
    out.flush();
  }

 private:
  Lister list_;
};

inline FilePointer listed_file(MatrixInfo info, const Array& values, ListedFile::Lister list) {
  info.sparse = true;
  info.major = longer_axis(info.shape);
  info.entries = values.size;
  info.set_type(values.type);
  return std::make_shared<ListedFile>(std::move(info), std::move(list));
}

inline void check_place(const MatrixInfo& info, Index entry, Index row, Index col) {
  if (row < 0 || row >= info.shape.rows || col < 0 || col >= info.shape.cols) {
    refuse(info.name, " is damaged: entry ", entry, " is at row ", row, ", column ", col,
           ", outside its ", info.shape);
  }
}

/// Another file with its rows and columns swapped.
class TransposedFile final : public MatrixFile {
 public:
  explicit TransposedFile(FilePointer file)
      : MatrixFile(swapped(file->info())), file_(std::move(file)) {}

  const Arrays* arrays() const override { return file_->arrays(); }

  void scan_tiles(Block block, TileVisitor visit) override {
    file_->scan_tiles(block.transposed(), [&](Block where, DenseView<const double> tile) {
      visit(where.transposed(), tile.transposed());
    });
  }
  void scan_entries(Block block, EntryVisitor visit) override {
    file_->scan_entries(block.transposed(), Swapping{visit});
  }
  void survey(const AnyCommunicator& comm, EntryVisitor visit) override {
    file_->survey(comm, Swapping{visit});
  }
  bool for_each_part(Block block, PartVisitor visit) override {
    return file_->for_each_part(
        block.transposed(), [&](const FilePointer& part, Block stored, Block where) {
          visit(std::make_shared<TransposedFile>(part), stored.transposed(), where.transposed());
        });
  }

 private:
  struct Swapping {
    EntryVisitor visit;

    void operator()(std::span<Entry> entries) const {
      for (Entry& entry : entries) std::swap(entry.row, entry.col);
      visit(entries);
    }
  };

  static MatrixInfo swapped(MatrixInfo info) {
    info.shape = info.shape.transposed();
    info.major = other(info.major);
    std::swap(info.rows, info.cols);
    info.notes.emplace_back("transposed: its columns are the rows");
    return info;
  }

  FilePointer file_;
};

}  // namespace dnmf::detail
