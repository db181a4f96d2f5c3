// The one interface behind which every file format lies.
#pragma once

#include <dnmf/comm/collective.hpp>
#include <dnmf/io/arrays/array.hpp>
#include <dnmf/io/file_stamp.hpp>
#include <dnmf/io/options.hpp>

#include <mutex>
#include <set>
#include <span>

namespace dnmf::detail {

/// What a file says of its rows, or of its columns.
struct AxisInfo {
  std::string meaning{};            ///< such as "genes"; may be empty
  LabelSource labels{};             ///< cheap if ranges come in order
  LabelSource types{};              ///< of features, such as "Gene Expression"; may be empty
  std::set<std::string> dropped{};  ///< the names of what the format has already left out
  /// The lines of numbers that it has left out as no data, by their positions among all of them.
  std::vector<Index> left_out{};
  LabelSource groups{};  ///< that ReadOptions::groups names; may be empty
};

/// Whether the file says that these lines are features, as 10x does of its rows.
inline bool holds_features(const AxisInfo& lines) {
  return lines.meaning == "features" || lines.meaning == "variables";
}

struct MatrixInfo {
  std::string name;      ///< the path, and the variable if there is one
  std::string format{};  ///< such as "NumPy" or "Matrix Market"
  Shape shape{};
  bool sparse = false;
  Axis major = Axis::rows;  ///< the axis whose lines are stored together
  Index entries = 0;        ///< stored, with zeros and repeats; an upper bound if mirrored
  bool seekable = false;    ///< whether some lines can be read without reading the rest
  bool single = false;      ///< whether float32 holds every value exactly
  Index held_bytes = 0;     ///< the memory that reading takes, where it can't go piece by piece
  AxisInfo rows{};
  AxisInfo cols{};
  std::vector<std::string> notes{};     ///< what was assumed or changed, for the user to see
  std::vector<std::string> warnings{};  ///< what may make the result wrong, and how to settle it
  FileStamp stamp{};
  bool unfolded = false;                  ///< whether it is an array of more dimensions
  std::vector<Index> sides{};             ///< of an array that is unfolded
  std::vector<std::string> dimensions{};  ///< the names of an array's axes, if it has any
  std::optional<NumberType> narrow{};     ///< the stored type, if it is of 8-bit or 16-bit integers
  std::string repeated_pair{};            ///< of triplets: two IDs that were met together twice

  /// Says in what type the values are stored.
  void set_type(NumberType type) {
    single = type.fits_float();
    narrow.reset();
    if (single && type.kind != 'f') narrow = NumberType{type.kind == 'i' ? 'i' : 'u', type.bytes};
  }
  const AxisInfo& along(Axis axis) const { return axis == Axis::rows ? rows : cols; }
  AxisInfo& along(Axis axis) { return axis == Axis::rows ? rows : cols; }
};

struct Entry {
  Index row;
  Index col;
  double value;
};

using TileVisitor = FunctionRef<void(Block, DenseView<const double>)>;
using EntryVisitor = FunctionRef<void(std::span<Entry>)>;

class MatrixFile;
using FilePointer = std::shared_ptr<MatrixFile>;
/// Is given one of several files, a block of it, and where that lies in their matrix.
using PartVisitor = FunctionRef<void(const FilePointer&, Block, Block)>;

/// One of several dense files that has at most so many entries is quickly read whole.
inline constexpr Index small_part = 256_KiB;

/// A matrix stored as binary lines along its major axis: packed values, or CSR's three arrays.
struct Arrays {
  Array values;
  Array offsets{};
  Array indices{};

  bool is_plain() const {
    return values.is_plain() && (!offsets.bytes || (offsets.is_plain() && indices.is_plain()));
  }
};

/// Passes on, in batches, the entries that lie in a block.
class EntryBuffer {
 public:
  EntryBuffer(Block wanted, EntryVisitor visit) : wanted_(wanted), visit_(visit) {}

  void add(Index row, Index col, double value) {
    if (!wanted_.rows.contains(row) || !wanted_.cols.contains(col)) return;
    entries_[count_++] = {row, col, value};
    if (count_ == entries_.size()) flush();
  }
  void flush() {
    check_interruption();
    visit_({entries_.data(), std::exchange(count_, 0)});
  }

 private:
  Block wanted_;
  EntryVisitor visit_;
  std::array<Entry, 1024> entries_;
  std::size_t count_ = 0;
};

/// The limits that every format shares. They keep sizes from overflowing, and keep a few bytes of
/// header from asking for gigabytes of empty lines.
inline void check_shape(const std::string& name, Shape shape, std::optional<Index> entries = {}) {
  if (shape.rows < 1 || shape.cols < 1) refuse(name, " holds no matrix: its shape is ", shape);
  if (shape.rows > (Index{1} << 62U) / shape.cols) {
    refuse(name, " claims a shape of ", shape, ", and the limit is 2^62 rows times columns");
  }
  if (entries && (std::max(shape.rows, shape.cols) - (Index{1} << 28U)) / 64 > *entries) {
    refuse(name, " claims a shape of ", shape, " for just ", *entries,
           " entries, and the limit on a side is 2^28 plus 64 for each entry");
  }
}

/// The part of a file that one process should scan, so that together they scan it once.
inline Block share_to_scan(const AnyCommunicator& comm, const MatrixInfo& info) {
  const Index lines = info.shape.along(info.major);
  const Range mine = info.seekable ? even_part(lines, comm.size(), comm.rank())
                                   : Range{0, comm.rank() == 0 ? lines : 0};
  return Block::oriented(info.major, mine, {0, info.shape.along(other(info.major))});
}

/// A matrix in a file. `open_matrix` makes one, and `read_block` reads any block of it. Only
/// `survey` communicates, one thread calls at a time, and each throws Error for a file that is
/// unsound.
class MatrixFile {
 public:
  MatrixFile(const MatrixFile&) = delete;
  MatrixFile& operator=(const MatrixFile&) = delete;
  virtual ~MatrixFile() = default;

  const MatrixInfo& info() const { return info_; }
  /// For those that open the file, to add labels, notes and warnings.
  MatrixInfo& info_to_amend() { return info_; }
  Shape shape() const { return info_.shape; }

  /// The labels of some rows or columns; none if the file has none.
  std::vector<std::string> labels(Axis axis, Range range) const {
    if (!info_.along(axis).labels || range.empty()) return {};
    return info_.along(axis).labels(range);
  }

  /// Of a dense file: calls visit(where, values) on small tiles that cover a block once, in any
  /// order and perhaps from several threads at a time.
  virtual void scan_tiles(Block /*block*/, TileVisitor /*visit*/) {
    fail(info_.name, " is sparse, and has no tiles");
  }

  /// Gives the entries stored in a block, one call at a time. Repeats come in the file's order.
  virtual void scan_entries(Block block, EntryVisitor visit) {
    std::mutex one_at_a_time;
    EntryBuffer out{block, visit};
    scan_tiles(block, [&](Block where, DenseView<const double> tile) {
      const std::scoped_lock lock{one_at_a_time};
      for_each_entry(tile, [&](Index i, Index j, double value) {
        if (value != 0) out.add(where.rows.begin + i, where.cols.begin + j, value);
      });
    });
    out.flush();
  }

  /// Collective. Gives the place of each entry to just one process, perhaps without its value. The
  /// file may learn from it where its blocks lie.
  virtual void survey(const AnyCommunicator& comm, EntryVisitor visit) {
    together(comm, [&] { scan_entries(share_to_scan(comm, info_), visit); });
  }

  /// The arrays of a format that has them, so that lines can be read straight into place.
  virtual const Arrays* arrays() const { return nullptr; }

  /// Of a matrix that is made of several files: visits those that hold a block, row by row, so that
  /// each can be read in its own quickest way. False, with no visit, where that can't be done.
  virtual bool for_each_part(Block /*block*/, PartVisitor /*visit*/) { return false; }

 protected:
  explicit MatrixFile(MatrixInfo info) : info_(std::move(info)) {
    check_shape(info_.name, shape(), info_.sparse ? std::optional{info_.entries} : std::nullopt);
    if (!info_.sparse) info_.entries = shape().size();
  }

 private:
  MatrixInfo info_;
};

inline Axis longer_axis(Shape shape) { return shape.rows >= shape.cols ? Axis::rows : Axis::cols; }
inline const char* line_name(Axis axis) { return axis == Axis::rows ? "row" : "column"; }
inline const char* drop_option(Axis axis) {
  return axis == Axis::rows ? "drop_rows" : "drop_columns";
}
inline const char* keep_option(Axis axis) {
  return axis == Axis::rows ? "keep_rows" : "keep_columns";
}

/// Passes on the part of a tile that lies in `wanted`.
inline void visit_part(Block wanted, Block where, DenseView<const double> tile, TileVisitor visit) {
  const Block part = where.overlap(wanted);
  if (!part.empty()) visit(part, tile.slice(part.within(where)));
}

/// Cuts a block into tiles of the given shape and shares them out, each thread's in the order of
/// storage: visit(thread, tile).
inline void for_each_tile(Block block, Axis major, Shape tile, int threads,
                          FunctionRef<void(int, Block)> visit) {
  if (block.empty()) return;
  const auto count = [&](Axis axis) {
    return divide_up(block.along(axis).size(), tile.along(axis));
  };
  const auto part = [&](Axis axis, Index number) {
    const Index first = block.along(axis).begin + number * tile.along(axis);
    return block.along(axis).overlap({first, first + tile.along(axis)});
  };
  const Index across = count(other(major));
  share_out(threads, count(major) * across, [&](int thread, Range mine) {
    for (Index n = mine.begin; n < mine.end; ++n) {
      check_interruption();
      visit(thread,
            Block::oriented(major, part(major, n / across), part(other(major), n % across)));
    }
  });
}

/// The shape of at most `size` entries that holds whole lines of `width`, or a part of one.
inline Shape strip_shape(Axis major, Index width, Index size) {
  const Shape strip{std::max<Index>(size / std::max<Index>(width, 1), 1),
                    std::clamp<Index>(width, 1, size)};
  return major == Axis::rows ? strip : strip.transposed();
}

}  // namespace dnmf::detail
