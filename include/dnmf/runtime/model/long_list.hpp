// A list whose length is not known beforehand, and which keeps to the memory cap.
#pragma once

#include <dnmf/view/picks.hpp>

namespace dnmf::detail {

/// It moves to a mapped scratch file once it is long, and then takes memory only between a touch
/// and `evict`. It keeps no descriptor open.
template <Plain T>
class LongList {
 public:
  explicit LongList(Budget budget) : budget_(std::move(budget)) {}

  void append(std::span<const T> values) {
    const Index end = size_ + std::ssize(values);
    if (end > room_.size()) grow(std::max({2 * room_.size(), end, Index{256}}));
    std::ranges::copy(values, room_.data() + size_);
    if (std::exchange(size_, end) / stretch != end / stretch) evict();
  }

  Index size() const { return size_; }
  const T* data() const { return room_.data(); }
  const T& operator[](Index n) const { return room_[n]; }
  void evict() const { room_.evict(); }

 private:
  static constexpr Index stretch = 512_KiB / size_of<T>;  ///< values between two evictions

  void grow(Index size) {
    const PerLine<T> larger{size, budget_};
    for_each_piece({0, size_}, stretch, [&](Range piece) {
      std::copy_n(&room_[piece.begin], piece.size(), &larger[piece.begin]);
      room_.evict();
      larger.evict();
    });
    room_ = larger;
  }

  Budget budget_;
  PerLine<T> room_;
  Index size_ = 0;
};

}  // namespace dnmf::detail
