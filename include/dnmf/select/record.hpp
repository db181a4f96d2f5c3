// The finished work of a search, in files that know nothing of the layout.
#pragma once

#include <dnmf/select/factors.hpp>
#include <dnmf/solve/stored.hpp>

namespace dnmf {
namespace detail {

inline constexpr const char* records_folder = "search-state";

/// A file for each record. In the machine's byte order, it is a header of 64-bit words:
///
///     magic, version, words in the header, checksum of the header (see StoredFormat),
///     checksum of the factors, fingerprint of A, checksum of the settings, and the record's
///     figures
///
/// and then W and Hᵀ, row by row, where the record has them. Version 1 had fewer figures, and
/// always W alone. Version 3 adds the record of a sketch, and names those of its runs after it. A
/// damaged record counts as absent, so its work is done again.
template <Scalar T>
class Records {
 public:
  /// Keeps nothing.
  Records() = default;

  /// Collective. Without `resume`, it forgets any earlier search; with it, it throws for one of
  /// another input or other settings. `old_inputs` are the fingerprints that earlier versions gave
  /// it.
  Records(const AnyCommunicator& comm, const Checkpoints& where, std::uint64_t input,
          std::uint64_t settings, Words old_inputs = {})
      : folder_(where.folder / records_folder),
        input_(input),
        old_inputs_(std::move(old_inputs)),
        on_loss_(where.on_loss),
        settings_(settings) {
    bool has_whole_runs = false;
    together(comm, [&] {
      if (comm.rank() != 0) return;
      if (!where.resume) remove_all(folder_);
      create_directories(folder_);
      for (const auto& entry : std::filesystem::directory_iterator{folder_}) {
        if (entry.path().extension() != ".dnmf") continue;
        header_of(File::open(entry.path()));
        has_whole_runs = has_whole_runs || entry.path().filename().string().starts_with("rank-");
      }
    });
    has_whole_runs_ = max_of<Index>(comm, has_whole_runs ? 1 : 0) > 0;
  }

  /// Whether it began with runs that fitted the whole matrix, and no sketch.
  bool has_whole_runs() const { return has_whole_runs_; }
  /// From now on, records of the whole matrix or of another sketch are not seen.
  void name_sketch(std::uint64_t checksum) { prefix_ = text("sketch-", checksum, "."); }

  /// Collective over the shares. A record has `factors` and `fields`.
  template <std::movable Record>
  void save(const FactorShares& shares, const std::string& name, Record& record) const {
    if (folder_.empty()) return;
    const AnyCommunicator& comm = shares.rows.comm;
    Words header{format.magic, format.version, 0, 0, 0, input_, settings_};
    std::ranges::copy(Figures::of(record), std::back_inserter(header));
    header[2] = header.size();
    SharedFile draft{comm, path_of(name)};
    header[4] = sum_of(comm, together(comm, [&] {
                         return transfer(draft.file(), header, shares, record.factors, true);
                       }));
    format.write_header(comm, draft, header);
    draft.publish();
  }

  /// The same for a search that goes on, and that is worth more than its records. It returns false
  /// if the record could not be written.
  template <std::movable Record>
  bool try_to_save(const FactorShares& shares, const std::string& name, Record& record) const {
    try {
      save(shares, name, record);
      return true;
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::interrupted) throw;
      static std::mutex one_at_a_time;
      const std::scoped_lock lock{one_at_a_time};
      if (on_loss_) on_loss_(error);
      return false;
    }
  }

  /// Collective over the shares. `widths` are the numbers of columns of its factors.
  template <std::movable Record>
  std::optional<Record> load(const FactorShares& shares, const std::string& name,
                             ByAxis<Index> widths) const {
    if (folder_.empty()) return std::nullopt;
    const AnyCommunicator& comm = shares.rows.comm;
    Record record;
    Words header;
    std::uint64_t checksum = 0;
    const bool whole = together(comm, [&] {
      if (!exists(path_of(name))) return false;
      const File file = File::open(path_of(name));
      header = header_of(file);
      Index bytes = 8 * std::ssize(header);
      for (const Axis axis : both_axes) {
        bytes += shares[axis].all_rows * widths[axis] * size_of<T>;
        if (widths[axis] > 0) record.factors[axis] = shares[axis].zeros<T>(widths[axis]);
      }
      if (header.empty() || file.size() < bytes) return false;
      checksum = transfer(file, header, shares, record.factors, false);
      return true;
    });
    if (max_of<Index>(comm, whole ? 0 : 1) > 0 || sum_of(comm, checksum) != header[4]) {
      return std::nullopt;
    }
    Figures::into(record, {header.begin() + format.fixed_words, header.end()});
    return record;
  }

  /// For one process to call.
  void forget(const std::string& name) const {
    if (!folder_.empty()) ::unlink(path_of(name).c_str());
  }

 private:
  static constexpr StoredFormat format{0x4b4e4152464d4e44, 3, 7};  // "DNMFRANK"

  std::filesystem::path path_of(const std::string& name) const {
    return folder_ / (prefix_ + name + ".dnmf");
  }

  /// Empty if it is damaged. Throws if it is whole, and not of this search.
  Words header_of(const File& file) const {
    Words header = format.read_header(file);
    if (header.empty()) return header;
    if ((header[5] != input_ && std::ranges::count(old_inputs_, header[5]) == 0) ||
        header[6] != settings_) {
      refuse(
          "the search saved in ", folder_.string(), " is from ",
          header[6] != settings_ ? "other settings or a matrix of another shape" : "another input",
          ": give the same as before, or start afresh without resuming");
    }
    return header;
  }

  /// Writes or reads this process's rows, and returns its part of the checksum.
  static std::uint64_t transfer(const File& file, const Words& header, const FactorShares& shares,
                                const ByAxis<DenseBlock<T>>& factors, bool writes) {
    std::uint64_t checksum = 0;
    Index offset = 8 * std::ssize(header);
    for (const Axis axis : both_axes) {
      const FactorShare& share = shares[axis];
      const Index row_bytes = factors[axis].shape().cols * size_of<T>;
      if (share.counts || !writes) {
        const std::uint64_t part =
            transfer_block(file, offset + share.rows.begin * row_bytes, factors[axis], writes);
        checksum += share.counts ? part : 0;
      }
      offset += share.all_rows * row_bytes;
    }
    return checksum;
  }

  std::filesystem::path folder_;
  std::uint64_t input_ = 0;
  Words old_inputs_;
  std::function<void(const Error&)> on_loss_;
  std::uint64_t settings_ = 0;
  bool has_whole_runs_ = false;
  std::string prefix_;
};

}  // namespace detail

/// Removes what a search saved in a folder, once its result is safe. For one process to call.
inline void remove_saved_search(const std::filesystem::path& folder) {
  std::error_code ignored;
  std::filesystem::remove_all(folder / detail::records_folder, ignored);
}

}  // namespace dnmf
