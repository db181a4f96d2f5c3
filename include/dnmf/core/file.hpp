// An open file, read and written by position.
#pragma once

#include <dnmf/core/error.hpp>
#include <dnmf/core/interruption.hpp>

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>
#include <utility>
#include <vector>

namespace dnmf::detail {

inline std::string system_reason(int code = errno) { return std::generic_category().message(code); }

/// The folder that an empty parent path stands for is the present one.
inline std::filesystem::path or_here(const std::filesystem::path& folder) {
  return folder.empty() ? "." : folder;
}

/// What a folder holds; nothing if it can't be listed.
inline std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator next{or_here(folder), error}, end; !error && next != end;
       next.increment(error)) {
    entries.push_back(folder / next->path().filename());
  }
  return entries;
}

/// Puts a folder's names on the disk. Many file systems can't, which is no error.
inline void sync_folder(const std::filesystem::path& folder) {
  const int descriptor = ::open(or_here(folder).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  ::fsync(descriptor);
  ::close(descriptor);
}

/// An NFS client remembers for up to a minute which names a folder has and lacks, unless the folder
/// is opened. This opens each on the way to `folder`, so that other nodes' changes are seen.
inline void refresh_folder(const std::filesystem::path& folder) {
  std::filesystem::path reached;
  for (const auto& step : "." / folder) {
    reached /= step;
    const int descriptor = ::open(reached.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor >= 0) ::close(descriptor);
  }
}

/// Whether a folder's files take memory, as those of a tmpfs do, and not a disk.
inline bool is_in_memory(const std::filesystem::path& folder) {
  struct statfs system{};
  return ::statfs(folder.c_str(), &system) == 0 &&
         (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC);
}

}  // namespace dnmf::detail

namespace dnmf {

/// The folder asked for, or if that is empty the system's temporary folder. Scratch files are for
/// what memory can't hold, so a /tmp that is in memory gives way to a /var/tmp that is not.
inline std::filesystem::path scratch_folder(const std::filesystem::path& asked) {
  if (!asked.empty()) return asked;
  const char* const chosen = std::getenv("TMPDIR");
  if (chosen != nullptr && *chosen != 0) return chosen;
  const bool has_disk = !detail::is_in_memory("/var/tmp") && ::access("/var/tmp", W_OK) == 0;
  return detail::is_in_memory("/tmp") && has_disk ? "/var/tmp"
                                                  : std::filesystem::temp_directory_path();
}

}  // namespace dnmf

namespace dnmf::detail {

/// Replaces any file at `to`, in one step.
inline void rename_file(const std::filesystem::path& from, const std::filesystem::path& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) {
    fail("can't write ", to.string(), ": ", system_reason());
  }
}

/// Owns a descriptor. Threads may read and write at once. Every failure throws, naming the path.
class File {
 public:
  static File open(const std::filesystem::path& path) {
    const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) refuse("can't open ", path.string(), ": ", system_reason());
    return {descriptor, path};
  }
  /// Makes an empty file, in place of any that is there. Messages call it `name`, if that is given.
  static File create(const std::filesystem::path& path, const std::filesystem::path& name = {}) {
    return join(path, name, O_CREAT | O_TRUNC);
  }
  /// Opens, for writing, a file that another process created. `flags` are more of open(2)'s.
  static File join(const std::filesystem::path& path, const std::filesystem::path& name = {},
                   int flags = 0) {
    File file{-1, path};
    if (!name.empty()) file.name_ = name;
    file.descriptor_ = off_standard(::open(path.c_str(), O_RDWR | O_CLOEXEC | flags, 0666));
    if (file.descriptor_ < 0) file.broke("write");
    return file;
  }
  /// A file with no name, which is gone when it is closed, however the process ends. It lies in
  /// `scratch_folder(folder)`.
  static File scratch(const std::filesystem::path& folder) {
    const auto place = scratch_folder(folder);
    std::string name = place / "dnmf-scratch-XXXXXX";
    const int descriptor = off_standard(::mkostemp(name.data(), O_CLOEXEC));
    if (descriptor < 0)
      refuse("can't put a scratch file in ", place.string(), ": ", system_reason());
    ::unlink(name.c_str());
    return {descriptor, name};
  }

  File(File&& from) noexcept
      : descriptor_(std::exchange(from.descriptor_, -1)),
        path_(std::move(from.path_)),
        name_(std::move(from.name_)) {}
  File& operator=(File&& from) noexcept {
    std::swap(descriptor_, from.descriptor_);
    std::swap(path_, from.path_);
    std::swap(name_, from.name_);
    return *this;
  }
  ~File() {
    if (descriptor_ >= 0) ::close(descriptor_);
  }

  int descriptor() const { return descriptor_; }
  const std::filesystem::path& path() const { return path_; }

  Index size() const {
    struct stat status{};
    if (::fstat(descriptor_, &status) != 0) broke("examine");
    return status.st_size;
  }

  void read(Index offset, void* to, Index bytes) const {
    for (Index done = 0; done < bytes;) {
      check_interruption();
      const auto got = ::pread(descriptor_, static_cast<char*>(to) + done,
                               std::min(bytes - done, 32_MiB), offset + done);
      if (got == 0) refuse(path_.string(), " is cut short: it ends before byte ", offset + bytes);
      if (got < 0 && errno != EINTR) broke("read");
      done += std::max<Index>(got, 0);
    }
  }

  void write(Index offset, const void* from, Index bytes) const {
    for (Index done = 0; done < bytes;) {
      const auto put =
          ::pwrite(descriptor_, static_cast<const char*>(from) + done, bytes - done, offset + done);
      if (put < 0 && errno != EINTR) broke("write");
      done += std::max<Index>(put, 0);
    }
  }

  /// Claims the disk space now, so that a full disk is an error here and not a signal later.
  void reserve(Index bytes) const {
    if (const int code = ::posix_fallocate(descriptor_, 0, bytes); code != 0) {
      fail("can't reserve ", bytes_text(bytes), " for ", name_.string(), ": ", system_reason(code));
    }
  }

  /// Asks the system to start reading these bytes into its cache.
  void read_ahead(Index offset, Index bytes) const {
    if (bytes > 0) ::posix_fadvise(descriptor_, offset, bytes, POSIX_FADV_WILLNEED);
  }

  /// Asks the system to drop what it has cached of the file, which must have been synced.
  void drop_cache() const { ::posix_fadvise(descriptor_, 0, 0, POSIX_FADV_DONTNEED); }

  /// A file system that has no way to sync is no error.
  void sync() const {
    if (::fsync(descriptor_) == 0 || errno == EINVAL || errno == ENOTSUP || errno == ENOSYS) return;
    broke("write");
  }

  enum class Lock : short { shared = F_RDLCK, exclusive = F_WRLCK };
  enum class Locking { held, busy, unsupported };

  /// Tries to lock the first byte, until this file is closed or the process ends.
  Locking lock(Lock kind) const {
    struct flock range = first_byte(kind);
    if (::fcntl(descriptor_, F_OFD_SETLK, &range) == 0) return Locking::held;
    return errno == EAGAIN || errno == EACCES ? Locking::busy : Locking::unsupported;
  }

  /// Whether any process is known to hold such a lock.
  static bool is_locked(const std::filesystem::path& path) {
    const File file{::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), path};
    struct flock range = first_byte(Lock::exclusive);
    return ::fcntl(file.descriptor_, F_OFD_GETLK, &range) == 0 && range.l_type != F_UNLCK;
  }

 private:
  File(int descriptor, std::filesystem::path path)
      : descriptor_(descriptor), path_(std::move(path)), name_(path_) {}

  /// In a program that has closed its standard streams, a new file would get what it prints.
  static int off_standard(int descriptor) {
    if (descriptor < 0 || descriptor > STDERR_FILENO) return descriptor;
    const int moved = ::fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    ::close(descriptor);
    return moved;
  }

  static struct flock first_byte(Lock kind) {
    struct flock range{};
    range.l_type = static_cast<short>(kind);
    range.l_len = 1;
    return range;
  }

  [[noreturn]] void broke(const char* verb) const {
    const std::string reason = system_reason();
    fail("can't ", verb, " ", name_.string(), ": ", reason);
  }

  int descriptor_;
  std::filesystem::path path_;
  std::filesystem::path name_;  ///< what messages call it
};

}  // namespace dnmf::detail
