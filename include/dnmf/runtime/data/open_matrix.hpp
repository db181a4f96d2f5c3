// A matrix that a setting names. Only data/open_matrix_definitions.hpp sees the file formats.
#pragma once

#include <dnmf/io/matrix_file.hpp>
#include <dnmf/runtime/context.hpp>
#include <dnmf/runtime/settings/settings.hpp>

namespace dnmf::detail {

/// How a matrix is to be shared out and read.
struct Reach {
  Layout layout;
  Axis major = Axis::rows;          ///< the lines of a sparse file's blocks
  Index memory = 0;                 ///< the cap in bytes, or 0
  std::filesystem::path scratch{};  ///< the folder for what exceeds it
};

/// A file or a matrix of the caller's, behind one interface.
class OpenMatrix {
 public:
  /// It doesn't communicate.
  explicit OpenMatrix(const std::filesystem::path& path, const ReadOptions& options = {});
  explicit OpenMatrix(FilePointer file) : file_(std::move(file)), info_(file_->info()) {}
  /// Collective. `name` is for messages.
  OpenMatrix(const AnyCommunicator& comm, const LabelledMatrix& matrix, const std::string& name);

  const MatrixInfo& info() const { return info_; }
  Shape shape() const { return info_.shape; }
  /// None if there are none. It doesn't communicate.
  std::vector<std::string> labels(Axis axis, Range range) const {
    if (!info_.along(axis).labels || range.empty()) return {};
    return info_.along(axis).labels(range);
  }
  void set_labels(Axis axis, LabelSource labels) {
    (axis == Axis::rows ? info_.rows : info_.cols).labels = std::move(labels);
  }
  /// Null for a matrix of the caller's.
  const FilePointer& file() const { return file_; }
  /// The layout of a matrix that the caller has already shared out among several processes.
  std::optional<Layout> own_layout() const;
  /// Of a matrix that the caller gave with global numbers.
  std::optional<Numbering> numbering() const {
    return memory_ ? memory_->numbering() : std::nullopt;
  }
  /// Collective. Such a matrix is a copy, which this brings up to date.
  void refresh() const {
    if (const auto numbers = numbering()) numbers->refresh();
  }
  /// Whether the entries lie in the caller's memory, as scalars of this size.
  bool is_borrowed(Index scalar_bytes) const;

  /// Collective. The matrix, held or streamed. A sparse file gets bounds that even out its
  /// non-zeros. A borrowed matrix stays where it is.
  template <Scalar T>
  AnyMatrix<T> load(const AnyCommunicator& comm, const Reach& reach, bool streamed) const;
  /// Collective. The matrix in exactly that layout, with nothing more held than is already.
  template <Scalar T>
  AnyMatrix<T> stream(const AnyCommunicator& comm, const Reach& reach) const;
  /// The matrix as a start or as fixed components. Its entries are read when the run starts.
  GivenFactor as_factor() const;
  /// Calls visit(i, j, value) for the stored entries of some rows. It doesn't communicate.
  void for_each_stored(Range rows, FunctionRef<void(Index, Index, double)> visit) const;

 private:
  FilePointer file_;
  std::optional<LabelledMatrix> memory_;
  MatrixInfo info_;
};

/// What the settings say about reading the input.
ReadOptions read_options(const Settings& settings);

/// Whether another matrix says how much each entry counts.
inline bool weighs_entries(const Settings& settings) {
  return settings.has("weights") || settings.has("uncertainties");
}

/// Whether another matrix says which entries of the input are known.
inline bool hides_entries(const Settings& settings) {
  return settings.has("mask") || weighs_entries(settings);
}

/// Collective. The matrix that a setting names or holds, if it has a value.
std::optional<OpenMatrix> open_setting(const Context& context, const Settings& settings,
                                       std::string_view name, const ReadOptions& options = {});

}  // namespace dnmf::detail
