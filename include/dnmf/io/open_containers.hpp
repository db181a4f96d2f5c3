// The files that HDF5 and netCDF have open.
#pragma once

#include <dnmf/io/file_stamp.hpp>

#include <functional>
#include <mutex>
#include <set>

namespace dnmf::detail {

/// One thread at a time may call HDF5 or netCDF, which calls HDF5.
inline std::recursive_mutex& container_mutex() {
  static std::recursive_mutex one;
  return one;
}

/// HDF5 knows a file by its inode. While any handle to it is open, a new one shares all that the
/// library has cached, even if the file has been written anew. So the handles to a file that has
/// changed are closed before another is opened, and their owners get an error when they next read.
class OpenContainer {
 public:
  /// Make it just before the library opens the file. `close` is called once, at the latest by the
  /// destructor, and must not throw.
  OpenContainer(const std::filesystem::path& path, std::function<void()> close)
      : stamp_(path), close_(std::move(close)) {
    const std::scoped_lock lock{container_mutex()};
    for (OpenContainer* other : all()) {
      if (other->stamp_.has_changed()) other->close();
    }
    all().insert(this);
  }
  OpenContainer(const OpenContainer&) = delete;
  OpenContainer& operator=(const OpenContainer&) = delete;
  ~OpenContainer() {
    const std::scoped_lock lock{container_mutex()};
    close();
    all().erase(this);
  }

  /// Throws if the file has changed. The caller holds the mutex.
  void check() const {
    if (!close_) stamp_.refuse_change();
    stamp_.check();
  }

 private:
  static std::set<OpenContainer*>& all() {
    static auto* const open = new std::set<OpenContainer*>;  // outlives any reader that is static
    return *open;
  }
  void close() {
    if (close_) std::exchange(close_, nullptr)();
  }

  FileStamp stamp_;
  std::function<void()> close_;
};

}  // namespace dnmf::detail
