// Checkpoints: the state of a call's runs in one file that knows nothing of the layout.
#pragma once

#include <dnmf/solve/older_formats.hpp>

namespace dnmf {
namespace detail {

/// The latest, and the one before it.
inline constexpr std::array checkpoint_names{"checkpoint.dnmf", "checkpoint.previous.dnmf"};

inline constexpr StoredFormat checkpoint_format{0x54504b43464d4e44, 2, 9};  // "DNMFCKPT"

/// A checkpoint whose header is whole.
struct OpenCheckpoint {
  File file;
  Words header;

  Index version() const { return static_cast<Index>(header[1]); }
  /// It holds no run if the job was stopped before it had anything worth keeping.
  bool is_empty() const { return header[8] == 0; }

  /// Version 1 has none.
  Course course() const {
    if (version() < 2) return {};
    const auto end = header.end() - 2;
    return {{end - static_cast<Index>(end[1]), end}, static_cast<Index>(end[0])};
  }
};

/// Collective. Calls use(OpenCheckpoint) on a folder's checkpoints, the latest first, until it
/// returns true. Throws if there are some and it never does, since all must then be damaged.
inline void for_each_checkpoint(const AnyCommunicator& comm, const std::filesystem::path& folder,
                                FunctionRef<bool(const OpenCheckpoint&)> use) {
  std::string damaged;
  refresh_folder(folder);
  for (const char* name : checkpoint_names) {
    const auto path = folder / name;
    if (max_of<Index>(comm, std::filesystem::exists(path) ? 1 : 0) == 0) continue;
    OpenCheckpoint found{together(comm, [&] { return File::open(path); }), {}};
    found.header = together(comm, [&] { return checkpoint_format.read_header(found.file); });
    const auto seen = gather_all(comm, found.header.empty() ? 0 : found.header[3]);
    if (std::ranges::count(seen, seen[0]) < comm.size()) {
      refuse("the processes see different files at ", path.string(),
             ": the folder must be on a file system that they share");
    }
    if (!found.header.empty() && use(found)) return;
    damaged += (damaged.empty() ? "" : " and ") + path.string();
  }
  if (!damaged.empty()) refuse("can't resume from the damaged ", damaged, ": start afresh");
}

/// Collective. Writes the header, and after it whatever write(file) does, which returns its part of
/// the data's checksum. The checkpoint that was there becomes the previous one.
inline void publish_checkpoint(const AnyCommunicator& comm, const std::filesystem::path& folder,
                               Words header, FunctionRef<std::uint64_t(const File&)> write) {
  together(comm, [&] {
    if (folder.empty()) refuse("a checkpoint needs a folder");
    if (comm.rank() == 0) std::filesystem::create_directories(folder);
  });
  SharedFile draft{comm, folder / checkpoint_names[0]};
  header[2] = header.size();
  header[4] = sum_of(comm, together(comm, [&] { return write(draft.file()); }));
  StoredFormat::write_header(comm, draft, header);
  together(comm, [&] {
    if (comm.rank() != 0 || !std::filesystem::exists(folder / checkpoint_names[0])) return;
    rename_file(folder / checkpoint_names[0], folder / checkpoint_names[1]);
  });
  draft.publish();
}

/// Collective. A checkpoint with no runs, from which a job resumes at its beginning.
inline void save_empty_checkpoint(const AnyCommunicator& comm,
                                  const std::filesystem::path& folder) {
  if (folder.empty()) return;
  Words header{checkpoint_format.magic, checkpoint_format.version};
  header.resize(checkpoint_format.fixed_words + 2);
  publish_checkpoint(comm, folder, header, [](const File&) { return std::uint64_t{0}; });
}

/// Version 2, in the machine's byte order. A header of 64-bit words:
///
///     magic, version, words in the header, checksum of the header (see StoredFormat),
///     checksum of the data, fingerprint of A, checksum of the settings, iteration, runs,
///     for each run: status, iterations, points of history, and each point's three numbers,
///     the words of the schedule, the place in it, and the number of those words.
///
/// Version 1 lacks the last line, and has another checksum of the settings.
///
/// Then the data. For each run that is not beaten: W, its state, Hᵀ, its state; row by row,
/// unpadded.
template <Scalar T>
class Checkpointer {
 public:
  explicit Checkpointer(const Problem<T>& problem)
      : problem_(problem), comm_(problem.a.comm()), folder_(problem.job.checkpoints.folder) {}

  /// Collective. The runs' host copies must be up to date.
  void save(std::span<RunState<T>> runs, Index iteration, const std::filesystem::path& folder) {
    Words header{format.magic, format.version,  0,          0, 0, matrix_fingerprint(),
                 settings(),   word(iteration), runs.size()};
    for (const RunState<T>& run : runs) {
      header.insert(header.end(),
                    {word(Index(run.status)), word(run.iterations), run.history.size()});
      for (const LossPoint& point : run.history) {
        header.insert(header.end(), {word(point.iteration), word(point.loss), word(point.seconds)});
      }
    }
    const Course& course = problem_.job.course;
    header.insert(header.end(), course.schedule.begin(), course.schedule.end());
    header.insert(header.end(), {word(course.place), course.schedule.size()});
    publish_checkpoint(comm_, folder, header,
                       [&](const File& file) { return transfer(file, header, runs, true); });
  }

  /// Collective. Fills the runs from the latest whole checkpoint and returns its iteration, or
  /// nothing if there is none at all. Throws if all are damaged, or for one of another job.
  std::optional<Index> load(std::span<RunState<T>> runs) {
    std::optional<Index> iteration;
    for_each_checkpoint(comm_, folder_, [&](const OpenCheckpoint& found) {
      if (found.is_empty()) return true;
      // The automatic solver has chosen the stage, and a file of another one is of no use to it.
      const Course& course = problem_.job.course;
      if (!course.schedule.empty() && found.course().place != course.place) return false;
      if (restore(found, runs)) iteration = found.header[7];
      return iteration.has_value();
    });
    return iteration;
  }

  /// For when the values of A have changed.
  void forget_matrix() { fingerprint_.reset(); }

 private:
  static constexpr StoredFormat format = checkpoint_format;

  std::uint64_t matrix_fingerprint() {
    if (!fingerprint_) fingerprint_ = fingerprint_of_inputs(problem_.prepared.is_computed);
    return *fingerprint_;
  }

  std::uint64_t fingerprint_of_inputs(bool is_coarse) const {
    std::uint64_t sum =
        fingerprint(problem_.a, problem_.scan, problem_.loss.observed_only, is_coarse);
    if (const auto& weights = problem_.prepared.weights) {
      sum += scramble(fingerprint(*weights, problem_.scan, false, is_coarse));
    }
    for (const Axis axis : both_axes) {
      if (problem_.neighbours[axis]) sum += scramble(problem_.neighbours[axis]->checksum);
    }
    return sum;
  }

  /// All that shapes the course of a run. When to stop may change on resuming.
  std::uint64_t settings() const {
    const Job& job = problem_.job;
    Words words{word(problem_.a.rows()),  word(problem_.a.cols()),           sizeof(T),
                job.objective.checksum(), word(problem_.rule.state_columns), job.seed};
    for (const unsigned char letter : problem_.rule.name) words.push_back(letter);
    for (const RunSpec& run : job.runs) {
      words.insert(words.end(), {word(run.rank), word(run.number), word(Index(Start{run.start})),
                                 word<Index>(run.holdout_fold.value_or(-1))});
    }
    return checksum_of(words);
  }

  /// Collective. False if the data is damaged.
  bool restore(const OpenCheckpoint& found, std::span<RunState<T>> runs) {
    const File& file = found.file;
    const Words& header = found.header;
    const auto mismatch = [&](const char* what) {
      refuse("the checkpoint ", file.path().string(), " is from ", what,
             ": give the same as before, or start afresh without resuming");
    };
    if (header[6] != (found.version() == 1 ? older::checkpoint_settings(problem_) : settings()))
      mismatch("other settings or a matrix of another shape");
    const std::uint64_t mine =
        found.version() == 1 ? fingerprint_of_inputs(false) : matrix_fingerprint();
    if (header[5] != mine && !(problem_.loss.observed_only && found.version() == 1 &&
                               header[5] == older::fingerprint_with_nan(mine, problem_.a))) {
      mismatch("another input");
    }
    std::size_t next = format.fixed_words;
    for (RunState<T>& run : runs) {
      run.status = static_cast<Standing>(header.at(next++));
      run.iterations = header.at(next++);
      run.history.resize(std::min<std::size_t>(header.at(next++), header.size()));
      for (LossPoint& point : run.history) {
        point = {Index(header.at(next)), std::bit_cast<double>(header.at(next + 1)),
                 std::bit_cast<double>(header.at(next + 2))};
        next += 3;
      }
    }
    PendingError cut_short;
    std::uint64_t checksum = 0;
    cut_short.attempt([&] { checksum = transfer(file, header, runs, false); });
    if (max_of<Index>(comm_, cut_short ? 1 : 0) > 0 || sum_of(comm_, checksum) != header[4]) {
      return false;
    }
    const bool kept = together(comm_, [&] {
      return std::ranges::all_of(runs, [&](const RunState<T>& run) {
        return has_fixed_components(run, Axis::rows) && has_fixed_components(run, Axis::cols);
      });
    });
    if (max_of<Index>(comm_, kept ? 0 : 1) > 0) mismatch("other fixed components or another model");
    return true;
  }

  /// Whether this process's rows of a restored factor begin with the components that are now given
  /// as fixed. A run never changes those, so the factor itself is the record of them.
  bool has_fixed_components(const RunState<T>& run, Axis axis) const {
    const Range fixed{0, problem_.fixed(axis)};
    if (fixed.empty() || run.status == Standing::beaten) return true;
    const GivenFactor& given = run.spec.given[axis];
    const Index first = problem_.a.block().along(axis).begin;
    bool same = true;
    std::vector<double> room;
    for_each_part(run.factors[axis].factor, [&](DenseView<T> x, Range where) {
      const Block block = Block::oriented(axis, where.shifted(first), fixed);
      room.resize(block.shape().size());
      const auto values = packed_view(room.data(), block.shape(), Axis::rows);
      given.read(block, values);
      for_each_entry(axis == Axis::rows ? values : values.transposed(),
                     [&](Index i, Index c, double value) {
                       const auto wanted = static_cast<T>(value * problem_.factor_scale(axis));
                       // The kernels may have flushed a subnormal value to zero.
                       same = same && std::abs(x(i, c) - wanted) < std::numeric_limits<T>::min();
                     });
    });
    return same;
  }

  /// Writes or reads this process's rows, and returns their part of the checksum.
  std::uint64_t transfer(const File& file, const Words& header, std::span<RunState<T>> runs,
                         bool writes) const {
    Index offset = 8 * header.size();
    std::uint64_t checksum = 0;
    for (RunState<T>& run : runs) {
      if (run.status == Standing::beaten) continue;
      for (const Axis axis : both_axes) {
        const std::array blocks{run.factors[axis].factor, run.factors[axis].state};
        for (const DenseBlock<T>& block : blocks) {
          const Index row_bytes = block.shape().cols * size_of<T>;
          const Index mine = offset + problem_.a.block().along(axis).begin * row_bytes;
          if (row_bytes > 0 && (problem_.counts(axis) || !writes)) {
            const std::uint64_t part = transfer_block(file, mine, block, writes);
            checksum += problem_.counts(axis) ? part : 0;
          }
          offset += problem_.a.shape().along(axis) * row_bytes;
        }
      }
    }
    return checksum;
  }

  const Problem<T>& problem_;
  const AnyCommunicator& comm_;
  std::filesystem::path folder_;
  std::optional<std::uint64_t> fingerprint_;
};

}  // namespace detail

/// Removes a folder's checkpoints, once the result is safe. For one process to call.
inline void remove_checkpoints(const std::filesystem::path& folder) {
  std::error_code ignored;
  for (const char* name : detail::checkpoint_names) std::filesystem::remove(folder / name, ignored);
  detail::remove_stale_drafts(folder / detail::checkpoint_names[0]);
}

}  // namespace dnmf
