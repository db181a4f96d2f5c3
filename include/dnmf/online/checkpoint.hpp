// The state of an online fit in one file that knows nothing of the layout.
#pragma once

#include <dnmf/online/eras.hpp>
#include <dnmf/online/past.hpp>
#include <dnmf/online/reservoir.hpp>
#include <dnmf/solve/stored.hpp>

namespace dnmf::detail {

/// What an online fit counts as it goes.
struct OnlineCounts {
  Index lines = 0;
  Index capacity = 0;  ///< of the reservoir; the first piece sets it
  Index has_modes = 0;
  double remembered = 0;  ///< the lines so far, each at what forgetting has left of its weight
  double weight = 0;      ///< of the lines in the sums
  Eras eras{};
};

template <Scalar T>
struct OnlineState {
  Past past;
  Reservoir<T> reservoir;
  OnlineCounts counts{};
};

/// Version 1, in the machine's byte order. A header of 64-bit words:
///
///     magic, version, words in the header, checksum of the header (see StoredFormat),
///     checksum of the data, checksum of the settings, the counts, the names of the reservoir's
///     lines, and the number of entries in its sparse ones
///
/// Then the moments, the modes, and the sums above and below, row by row in double; the reservoir's
/// dense lines; and its sparse ones, as three doubles for each entry: its line, place and value.
template <Scalar T>
class OnlineCheckpoint {
 public:
  /// `rows` are this process's of the `length` that a mode has. `settings` tells fits apart.
  OnlineCheckpoint(AnyCommunicator comm, const std::filesystem::path& folder, Range rows,
                   Index length, bool is_replicated, std::uint64_t settings)
      : comm_(std::move(comm)),
        path_(folder / "online.dnmf"),
        rows_(rows),
        length_(length),
        answers_(!is_replicated || comm_.rank() == 0),
        settings_(settings) {}

  /// Collective. The file appears whole, in the place of any earlier one.
  void save(OnlineState<T>& state) const {
    const DenseBlock<double> entries = together(comm_, [&] {
      if (!path_.has_parent_path()) refuse("a checkpoint needs a folder");
      if (comm_.rank() == 0) create_directories(path_.parent_path());
      return sparse_entries(state.reservoir.lines);
    });
    const std::vector<Index> counts = gather_all(comm_, entries.shape().rows);
    const Index before = std::accumulate(counts.begin(), counts.begin() + comm_.rank(), Index{0});
    Stored stored{state.counts,
                  {state.reservoir.lines.begin(), state.reservoir.lines.end()},
                  std::accumulate(counts.begin(), counts.end(), Index{0})};
    Words header{format.magic, format.version, 0, 0, 0, settings_};
    std::ranges::copy(Figures::of(stored), std::back_inserter(header));
    header[2] = header.size();
    SharedFile draft{comm_, path_};
    header[4] = sum_of(comm_, together(comm_, [&] {
                         Cursor at{draft.file(), true, 8 * std::ssize(header)};
                         transfer_dense(at, state);
                         at.transfer(entries, before, stored.entries, true);
                         return at.checksum;
                       }));
    StoredFormat::write_header(comm_, draft, header);
    draft.publish();
  }

  /// Collective. Fills an empty state, or returns false if there is no file. Throws for one that is
  /// damaged, or of another fit.
  bool load(OnlineState<T>& state) const {
    refresh_folder(path_.parent_path());
    if (max_of<Index>(comm_, std::filesystem::exists(path_) ? 1 : 0) == 0) return false;
    Words header;
    const std::uint64_t checksum = together(comm_, [&] {
      const File file = File::open(path_);
      header = format.read_header(file);
      if (header.empty()) refuse_damaged();
      if (header[5] != settings_) {
        refuse("the checkpoint ", path_.string(), " is from other settings or another size: ",
               "give the same as before, or start afresh without resuming");
      }
      Stored stored;
      Figures::into(stored, {header.begin() + format.fixed_words, header.end()});
      state.counts = stored.counts;
      for (const KeptName& name : stored.names) {
        state.reservoir.lines.push_back(
            {name, std::vector<T>(name.is_sparse != 0 ? 0 : rows_.size())});
      }
      Cursor at{file, false, 8 * std::ssize(header)};
      transfer_dense(at, state);
      read_sparse(at, stored.entries, state.reservoir.lines);
      return at.checksum;
    });
    if (sum_of(comm_, checksum) != header[4]) refuse_damaged();
    return true;
  }

 private:
  struct Stored {
    OnlineCounts counts{};
    std::vector<KeptName> names{};
    Index entries = 0;

    void fields(Figures& visit) { visit(counts), visit(names), visit(entries); }
  };

  /// Goes through the file's tables in turn, and adds up this process's part of the checksum.
  struct Cursor {
    const File& file;
    bool writes;
    Index offset;
    std::uint64_t checksum = 0;

    /// Writes or reads the rows from `first` on of a table of so many.
    template <Scalar Value>
    void transfer(const DenseBlock<Value>& block, Index first, Index rows, bool answers) {
      const Index row_bytes = block.shape().cols * size_of<Value>;
      if (answers || !writes) {
        const std::uint64_t part = transfer_block(file, offset + first * row_bytes, block, writes);
        checksum += answers ? part : 0;
      }
      offset += rows * row_bytes;
    }
  };

  static constexpr StoredFormat format{0x4e4c4e4f464d4e44, 1, 6};  // "DNMFONLN"

  [[noreturn]] void refuse_damaged() const {
    refuse("can't resume from the damaged ", path_.string());
  }

  void transfer_dense(Cursor& at, OnlineState<T>& state) const {
    const Past& past = state.past;
    at.transfer(past.moments, 0, past.rank() + 1, comm_.rank() == 0);
    at.transfer(past.modes, rows_.begin, length_, answers_);
    at.transfer(past.above, rows_.begin, length_, answers_);
    if (!past.is_least_squares()) at.transfer(past.below, rows_.begin, length_, answers_);
    const DenseBlock<T> room{Shape{rows_.size(), 1}};
    for (KeptLine<T>& line : state.reservoir.lines) {
      if (line.is_sparse != 0) continue;
      std::ranges::copy(line.values, room.mutable_view().data);
      at.transfer(room, rows_.begin, length_, answers_);
      std::copy_n(room.view().data, rows_.size(), line.values.begin());
    }
  }

  /// Those that this process answers for.
  DenseBlock<double> sparse_entries(std::span<const KeptLine<T>> lines) const {
    Index count = 0;
    for (const KeptLine<T>& line : lines) count += answers_ ? std::ssize(line.places) : 0;
    const DenseBlock<double> entries{Shape{count, 3}};
    double* to = entries.mutable_view().data;
    for (Index i = 0; answers_ && i < std::ssize(lines); ++i) {
      for (std::size_t e = 0; e < lines[i].places.size(); ++e) {
        *to++ = static_cast<double>(i);
        *to++ = static_cast<double>(rows_.begin + lines[i].places[e]);
        *to++ = lines[i].values[e];
      }
    }
    return entries;
  }

  /// Each process reads all of them, and keeps its own.
  void read_sparse(Cursor& at, Index count, std::span<KeptLine<T>> lines) const {
    for_each_piece({0, count}, 64_KiB, [&](Range some) {
      const DenseBlock<double> entries{Shape{some.size(), 3}};
      at.transfer(entries, 0, some.size(), comm_.rank() == 0);
      for (Index e = 0; e < some.size(); ++e) {
        const double* const entry = entries.view().row(e);
        if (!(entry[0] >= 0 && entry[0] < 1.0 * lines.size())) refuse_damaged();
        if (!(entry[1] >= 1.0 * rows_.begin && entry[1] < 1.0 * rows_.end)) continue;
        KeptLine<T>& line = lines[static_cast<Index>(entry[0])];
        line.places.push_back(static_cast<SparseIndex>(static_cast<Index>(entry[1]) - rows_.begin));
        line.values.push_back(static_cast<T>(entry[2]));
      }
    });
  }

  AnyCommunicator comm_;
  std::filesystem::path path_;
  Range rows_;
  Index length_;
  bool answers_;  ///< for its rows of the modes
  std::uint64_t settings_;
};

}  // namespace dnmf::detail
