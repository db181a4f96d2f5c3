// Host memory: aligned, zeroed, and where asked for, backed by a scratch file.
#pragma once

#include <dnmf/core/file.hpp>

#include <sys/mman.h>

#include <cstddef>
#include <cstring>
#include <memory>
#include <new>

namespace dnmf::detail {

/// A shared run of bytes. Large ones are mapped, so that a page belongs to the thread that first
/// touches it and goes back to the system when the last copy of the Storage does.
class Storage {
 public:
  static constexpr Index alignment = 64;

  Storage() = default;
  /// Takes over memory from elsewhere, such as pinned memory.
  Storage(std::shared_ptr<void> memory, Index bytes) : memory_(std::move(memory)), bytes_(bytes) {}

  explicit Storage(Index bytes) : bytes_(bytes) {
    if (bytes >= 256_KiB) {
      map_huge_pages();
      anonymous_ = true;
      return;
    }
    memory_ = {::operator new(bytes, std::align_val_t{alignment}),
               [](void* memory) { ::operator delete(memory, std::align_val_t{alignment}); }};
    std::memset(data(), 0, bytes);
  }

  /// In a scratch file if a folder is given, and else in memory.
  Storage(Index bytes, const std::filesystem::path* spill_to)
      : Storage(spill_to ? spilled(bytes, *spill_to) : Storage{bytes}) {}

  /// Bytes that live in a scratch file and take memory only between a touch and `evict`.
  static Storage spilled(Index bytes, const std::filesystem::path& folder) {
    if (bytes == 0) return Storage{0};
    const File file = File::scratch(folder);
    file.reserve(bytes);
    Storage storage;
    storage.bytes_ = bytes;
    storage.spilled_ = true;
    storage.map(bytes, MAP_SHARED, file.descriptor());
    return storage;
  }

  void* data() const { return memory_.get(); }
  Index bytes() const { return bytes_; }
  template <Plain T>
  T* as(Index byte_offset = 0) const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(data()) + byte_offset);
  }

  /// Whether another copy of the Storage holds the same bytes.
  bool is_shared() const { return memory_.use_count() > 1; }

  /// Whether it is whole pages of its own with no file behind them, which a GPU may pin.
  bool can_be_pinned() const { return anonymous_; }

  /// Hands a spilled storage's pages back to its file. The contents stay, and pointers stay valid.
  void evict() const {
    if (spilled_) ::madvise(data(), bytes_, MADV_DONTNEED);
  }

 private:
  void map(Index bytes, int flags, int descriptor) {
    void* memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, descriptor, 0);
    if (memory == MAP_FAILED) fail("out of memory: can't allocate ", bytes_text(bytes_));
    memory_ = {memory, [bytes](void* mapped) { ::munmap(mapped, bytes); }};
  }

  /// They speed up scattered reads. The last is used only if it is three quarters full.
  void map_huge_pages() {
    constexpr Index page = 2_MiB;
    map(std::min(bytes_, Index{1} << 62) + 2 * page, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    const auto address = reinterpret_cast<std::intptr_t>(data());
    memory_ = {memory_, as<std::byte>(round_up(address, page) - address)};
    ::madvise(data(), (bytes_ + page / 4) / page * page, MADV_HUGEPAGE);
  }

  std::shared_ptr<void> memory_;
  Index bytes_ = 0;
  bool spilled_ = false;
  bool anonymous_ = false;
};

}  // namespace dnmf::detail
