// A run of binary numbers of any real type and byte order.
#pragma once

#include <dnmf/core/threads.hpp>
#include <dnmf/io/bytes.hpp>

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace dnmf::detail {

template <class T>
concept Number = std::is_arithmetic_v<T>;

struct NumberType {
  char kind = 'f';  ///< NumPy's letter: f, i, u or b
  Index bytes = 8;
  std::endian order = std::endian::native;

  template <Number T>
  static constexpr NumberType of() {
    return {std::floating_point<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u', sizeof(T)};
  }
  bool is_known() const {
    if (kind == 'b') return bytes == 1;
    if (kind == 'f') return bytes == 2 || bytes == 4 || bytes == 8 || bytes == sizeof(long double);
    return (kind == 'i' || kind == 'u') && (bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8);
  }
  /// As NumPy spells it, such as "uint16".
  std::string name() const {
    if (kind == 'b') return "bool";
    return (kind == 'f' ? "float" : kind == 'u' ? "uint" : "int") + std::to_string(8 * bytes);
  }
  /// Whether a float holds every value of the type exactly.
  bool fits_float() const { return bytes <= (kind == 'f' ? 4 : 2); }
  /// Whether a number is in the range of this type, which is one of narrow integers.
  bool holds(double value) const {
    const double count = bytes == 1 ? 0x1p8 : 0x1p16, least = kind == 'i' ? -count / 2 : 0;
    return value >= least && value < least + count;
  }
  bool operator==(const NumberType&) const = default;
};

inline double half_to_double(std::uint16_t bits) {
  const std::uint64_t exponent = (bits >> 10U) & 31U;
  const std::uint64_t fraction = bits & 1023U;
  const std::uint64_t widened = exponent == 31 ? 2047 : exponent + (1023 - 15);
  const double size = exponent == 0 ? static_cast<double>(fraction) * 0x1p-24
                                    : std::bit_cast<double>(widened << 52U | fraction << 42U);
  return (bits >> 15U) != 0 ? -size : size;
}

/// An index that `To` can't hold becomes −1, which every check of an index refuses.
template <Number To, Number From>
To cast_number(From value) {
  if constexpr (std::floating_point<To>) {
    return static_cast<To>(value);
  } else if constexpr (std::integral<From>) {
    return std::in_range<To>(value) ? static_cast<To>(value) : -1;
  } else {
    return -1;
  }
}

/// to ← the `count` numbers at `from`, which are in this machine's byte order.
template <Number To>
void decode(NumberType type, const std::byte* from, Index count, To* to) {
  const auto each = [&]<Number From>(From, const auto& convert) {
    DNMF_VECTORIZE()
    for (Index i = 0; i < count; ++i) {
      From value;
      std::memcpy(&value, from + i * sizeof value, sizeof value);
      to[i] = cast_number<To>(convert(value));
    }
  };
  const auto first_of_size = [&]<Number... From>(From... kinds) {
    ((sizeof(From) == type.bytes ? each(kinds, std::identity{}) : void()), ...);
  };
  if (type.kind == 'i') {
    first_of_size(std::int8_t{}, std::int16_t{}, std::int32_t{}, std::int64_t{});
  } else if (type.kind == 'u') {
    first_of_size(std::uint8_t{}, std::uint16_t{}, std::uint32_t{}, std::uint64_t{});
  } else if constexpr (std::integral<To>) {
    std::fill_n(to, count, -1);
  } else if (type.kind == 'b') {
    each(std::uint8_t{}, [](std::uint8_t value) { return value != 0 ? 1 : 0; });
  } else if (type.bytes == 2) {
    each(std::uint16_t{}, half_to_double);
  } else {
    first_of_size(0.0F, 0.0, 0.0L);
  }
}

/// `size` numbers that start at byte `offset`. Copies share the bytes.
struct Array {
  std::shared_ptr<Bytes> bytes;
  Index offset = 0;
  Index size = 0;
  NumberType type;

  /// Throws unless the bytes can hold all that.
  static Array checked(std::shared_ptr<Bytes> bytes, Index offset, Index size, NumberType type) {
    if (offset < 0 || offset > bytes->most() || size > (bytes->most() - offset) / type.bytes) {
      refuse(bytes->name(), " is cut short, or its header is wrong: it can't hold ", size,
             " numbers of ", type.bytes, " bytes");
    }
    return {std::move(bytes), offset, size, type};
  }

  /// Whether the numbers lie plainly in a file, so that threads may read them at once.
  bool is_plain() const { return bytes->file() != nullptr; }
  int threads() const { return is_plain() ? default_threads() : 1; }
  Array slice(Range range) const {
    return {bytes, offset + range.begin * type.bytes, range.size(), type};
  }

  template <Number To>
  void read(Range range, To* to) const {
    if (range.empty()) return;
    if (type == NumberType::of<To>()) return read_bytes(range, to);
    std::array<std::byte, 64_KiB> raw;
    for_each_piece(range, std::ssize(raw) / type.bytes, [&](Range piece) {
      read_bytes(piece, raw.data());
      for (Index i = 0; type.order != std::endian::native && i < piece.size(); ++i) {
        std::reverse(raw.data() + i * type.bytes, raw.data() + (i + 1) * type.bytes);
      }
      decode(type, raw.data(), piece.size(), to + (piece.begin - range.begin));
    });
  }
  /// The numbers as they are stored.
  void read_bytes(Range range, void* to) const {
    bytes->read(offset + range.begin * type.bytes, to, range.size() * type.bytes);
  }
  Index at(Index position) const {
    Index value = 0;
    read({position, position + 1}, &value);
    return value;
  }
  void read_ahead(Range range) const {
    if (!is_plain()) return;
    bytes->file()->read_ahead(offset + range.begin * type.bytes, range.size() * type.bytes);
  }
};

/// Hands out an array's numbers one at a time, reading forward in pieces.
template <Number T>
class Cursor {
 public:
  Cursor(Array array, Range range) : array_(std::move(array)), left_(range) {}
  explicit Cursor(const Array& array) : Cursor(array, {0, array.size}) {}

  T next() {
    if (used_ == piece_.size()) refill();
    return piece_[used_++];
  }

 private:
  void refill() {
    if (left_.empty()) refuse(array_.bytes->name(), " holds too few numbers");
    piece_.resize(std::min<Index>(left_.size(), 16384));
    const Index first = std::exchange(left_.begin, left_.begin + std::ssize(piece_));
    array_.read({first, left_.begin}, piece_.data());
    used_ = 0;
  }

  Array array_;
  Range left_;
  std::vector<T> piece_;
  std::size_t used_ = 0;
};

}  // namespace dnmf::detail
