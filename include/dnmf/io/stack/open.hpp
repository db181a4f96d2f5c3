// Opens several files as one matrix. The processes share out the first look at them.
#pragma once

#include <dnmf/io/stack/stacked_file.hpp>
#include <dnmf/io/stack/triplet_files.hpp>

namespace dnmf::detail {

/// Collective. Every process's items, in the order of the processes.
template <Plain T>
std::vector<T> gather_lists(const AnyCommunicator& comm, std::vector<T> mine) {
  const auto counts = gather_all<Index>(comm, std::ssize(mine));
  const Index most = std::ranges::max(counts);
  if (most == 0) return {};
  mine.resize(most);
  std::vector<T> padded(most * comm.size());
  comm.gather(std::as_bytes(std::span{mine}), std::as_writable_bytes(std::span{padded}));
  std::vector<T> all;
  for (int rank = 0; rank < comm.size(); ++rank) {
    const auto first = padded.begin() + rank * most;
    all.insert(all.end(), first, first + counts[rank]);
  }
  return all;
}

/// What the files say in words, which the process that opened each tells the others.
class Remarks {
 public:
  enum Kind : char {
    note,
    warning,
    dropped_row,
    dropped_column,
    format,
    row_meaning,
    column_meaning
  };

  /// The first file speaks for all, but for what another leaves out or warns of.
  void add(const MatrixInfo& part, bool is_first, const ReadOptions& options) {
    if (is_first) {
      put(format, part.format);
      put(row_meaning, part.rows.meaning);
      put(column_meaning, part.cols.meaning);
    }
    for (const std::string& said : part.notes) {
      if ((is_first || said.starts_with("left out")) && ++notes_ <= most_lines) {
        put(note, text(part.name, ": ", said));
      }
    }
    for (const std::string& said : part.warnings) {
      if (++warnings_ <= most_lines) put(warning, text(part.name, ": ", said));
    }
    for (const Axis axis : {Axis::rows, Axis::cols}) {
      for (const std::string& name : names_to_drop(options, axis)) {
        if (!part.along(axis).dropped.contains(name) || !dropped_.emplace(axis, name).second)
          continue;
        put(axis == Axis::rows ? dropped_row : dropped_column, name);
      }
    }
  }

  /// Collective.
  void describe(const AnyCommunicator& comm, MatrixInfo& info) const {
    const std::vector<char> all = gather_lists(comm, letters_);
    for (auto next = all.begin(); next != all.end();) {
      const auto kind = static_cast<Kind>(*next);
      const auto end = std::find(next + 1, all.end(), '\0');
      const std::string said{next + 1, end};
      next = end + 1;
      if (kind == note && info.notes.size() <= most_lines) info.notes.push_back(said);
      if (kind == warning && info.warnings.size() < most_lines) info.warnings.push_back(said);
      if (kind == dropped_row) info.rows.dropped.insert(said);
      if (kind == dropped_column) info.cols.dropped.insert(said);
      if (kind == format) info.format = said;
      if (kind == row_meaning) info.rows.meaning = said;
      if (kind == column_meaning) info.cols.meaning = said;
    }
  }

 private:
  static constexpr std::size_t most_lines = 8;

  void put(Kind kind, const std::string& said) {
    letters_.push_back(kind);
    std::ranges::replace_copy(said, std::back_inserter(letters_), '\0', '?');
    letters_.push_back('\0');
  }

  std::vector<char> letters_;
  std::size_t notes_ = 0;
  std::size_t warnings_ = 0;
  std::set<std::pair<Axis, std::string>> dropped_;
};

/// The grid that so many files fill. Throws if they don't.
inline Shape grid_of_files(Shape stack, Index count, const std::string& name) {
  if (stack.rows == 0 && stack.cols > 0) stack.rows = divide_up(count, stack.cols);
  if (stack.cols == 0 && stack.rows > 0) stack.cols = divide_up(count, stack.rows);
  if (stack.rows < 1 || stack.cols < 1 || count % stack.cols != 0 ||
      count / stack.cols != stack.rows) {
    refuse(name, " is ", count, count == 1 ? " file" : " files", ", and ",
           option("stack", text(stack.rows, "x", stack.cols)), " needs one for each place");
  }
  return stack;
}

/// Adds what the summaries and the labels of the files say of the whole.
inline void describe_stack(const std::shared_ptr<Parts>& parts, MatrixInfo& info) {
  const PartSummary& first = parts->summary(0);
  info.shape = parts->shape();
  info.seekable = info.single = true;
  info.unfolded = first.unfolded;
  if (first.is_narrow) info.narrow = first.narrow;
  const Axis stacked = parts->grid().cols == 1 ? Axis::rows : Axis::cols;
  bool are_thin = parts->grid().along(other(stacked)) == 1;
  bool has_dense = false;
  for (Index number = 0; number < parts->size(); ++number) {
    const PartSummary& part = parts->summary(number);
    info.entries += part.entries;
    info.held_bytes = std::max(info.held_bytes, part.held_bytes);
    info.sparse |= part.sparse;
    info.single &= part.single;
    has_dense |= !part.sparse;
    if (!part.is_narrow || part.narrow != first.narrow) info.narrow.reset();
    are_thin &= !part.sparse && (part.shape.size() <= small_part || part.shape.along(stacked) == 1);
  }
  // Batches along the stack each take a few thin files whole, and not a sliver of every one.
  info.major = are_thin ? stacked : first.major;
  if (info.sparse && has_dense)
    info.notes.emplace_back("the zeros of its dense files are not stored");

  for (const Axis axis : {Axis::rows, Axis::cols}) {
    const Index bands = parts->grid().along(axis);
    Index labelled = 0;
    Index typed = 0;
    Index grouped = 0;
    for (Index band = 0; band < bands; ++band) {
      const PartLines& lines = parts->summary(parts->leader_of(axis, band)).along(axis);
      labelled += lines.has_labels ? 1 : 0;
      typed += lines.has_types ? 1 : 0;
      grouped += lines.has_groups ? 1 : 0;
    }
    if (labelled == bands) info.along(axis).labels = stacked_labels(parts, axis, &AxisInfo::labels);
    if (typed == bands) info.along(axis).types = stacked_labels(parts, axis, &AxisInfo::types);
    if (grouped == bands) info.along(axis).groups = stacked_labels(parts, axis, &AxisInfo::groups);
    if (labelled == 0 || labelled == bands) continue;
    info.notes.push_back(
        text("only some files label their ", line_name(axis), "s, so none has a label"));
  }
}

/// Collective. `name` is for messages.
inline FilePointer open_stack(const AnyCommunicator& comm, const std::string& name,
                              const std::vector<std::filesystem::path>& paths,
                              const ReadOptions& options, const PartOpener& open) {
  if (options.triplets)
    return together(comm, [&] { return open_triplet_files(name, paths, open); });
  const Shape grid = grid_of_files(options.stack, std::ssize(paths), name);
  const auto parts = std::make_shared<Parts>(paths, grid, !options.stack_by_position, open);
  const Range mine = even_part(parts->size(), comm.size(), comm.rank());
  std::vector<PartSummary> summaries;
  Remarks remarks;
  together(comm, [&] {
    for (Index number = mine.begin; number < mine.end; ++number) {
      summaries.push_back(parts->summarise(
          number, [&](const MatrixInfo& part) { remarks.add(part, number == 0, options); }));
    }
  });
  MatrixInfo info{.name = name,
                  .notes = {text(paths.size(), " files, from ", paths.front().string(), " to ",
                                 paths.back().string(), ", lie ", grid.rows, " down by ", grid.cols,
                                 " across (see ", option("stack"), ")")}};
  remarks.describe(comm, info);
  summaries = gather_lists(comm, std::move(summaries));
  return together(comm, [&]() -> FilePointer {
    parts->lay_out(std::move(summaries));
    for (Index number = mine.begin; number < mine.end; ++number) {
      // Opening it checks that its labels are those of the others.
      if (parts->is_reordered(number, Axis::rows) || parts->is_reordered(number, Axis::cols)) {
        parts->open(number);
      }
    }
    describe_stack(parts, info);
    for (const Axis axis : {Axis::rows, Axis::cols}) {
      // Lines that run through all of the files are not grouped by them.
      if (options.groups == "files" && grid.along(axis) == 1) info.along(axis).groups = {};
    }
    return std::make_shared<StackedFile>(std::move(info), parts);
  });
}

}  // namespace dnmf::detail
