// Notices that a file has been written to since it was opened.
#pragma once

#include <dnmf/core/file.hpp>

#include <array>
#include <memory>

namespace dnmf::detail {

/// A file's size and time of last writing. It follows the open file and not its name, so it allows
/// the file to be renamed, removed or replaced by another, none of which changes what is read.
class FileStamp {
 public:
  using State = std::array<Index, 3>;

  /// Watches nothing.
  FileStamp() = default;
  explicit FileStamp(const std::filesystem::path& path)
      : file_(std::make_shared<File>(File::open(path))), state_(state()) {}

  /// What another opening of the file finds too, unless it has changed.
  const State& state_at_opening() const { return state_; }
  /// A file that can no longer be examined has changed.
  bool has_changed() const { return file_ && state() != state_; }
  /// Throws if the file has changed. Call it after reading, to vouch for what was read.
  void check() const {
    if (has_changed()) refuse_change();
  }
  [[noreturn]] void refuse_change() const {
    refuse(file_->path().string(), " changed while it was being read");
  }

 private:
  State state() const {
    struct stat status{};
    if (::fstat(file_->descriptor(), &status) != 0) return {-1, -1, -1};
    return {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
  }

  std::shared_ptr<const File> file_;
  State state_{};
};

}  // namespace dnmf::detail
