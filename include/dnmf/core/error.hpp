// The one exception that the library throws.
#pragma once

#include <dnmf/core/index.hpp>

#include <array>
#include <charconv>
#include <initializer_list>
#include <locale>
#include <ostream>
#include <sstream>
#include <stdexcept>
#include <string>

namespace dnmf {

/// Names the cause and the place. A collective call throws the same one on every process.
class Error : public std::runtime_error {
 public:
  enum class Kind {
    input,       ///< the matrix, a file or an option can't be used
    failure,     ///< the run broke: memory, a disk, a device, the network
    interrupted  ///< the hook `interrupted` of a Context asked for that
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

inline std::ostream& operator<<(std::ostream& out, Shape shape) {
  return out << shape.rows << " x " << shape.cols;
}

namespace detail {

template <class T>
concept Printable = requires(std::ostream& out, const T& value) { out << value; };

/// A reference to one part of a text. Its type is erased, so that the stream is compiled once and
/// not again for every message.
class TextPart {
 public:
  using Manipulator = std::ios_base&(std::ios_base&);

  template <Printable T>
  explicit TextPart(const T& value)
      : value_(&value),
        print_([](std::ostream& out, const void* part) { out << *static_cast<const T*>(part); }) {}
  explicit TextPart(const char* words)
      : value_(words),
        print_([](std::ostream& out, const void* part) { out << static_cast<const char*>(part); }) {
  }
  explicit TextPart(Manipulator& manipulator) : manipulator_(&manipulator) {}

  void print(std::ostream& out) const {
    if (manipulator_ != nullptr) {
      out << manipulator_;
    } else {
      print_(out, value_);
    }
  }

 private:
  const void* value_ = nullptr;
  void (*print_)(std::ostream&, const void*) = nullptr;
  Manipulator* manipulator_ = nullptr;
};

[[gnu::noinline]] inline std::string text_of_parts(std::initializer_list<TextPart> parts) {
  std::ostringstream out;
  if (out.getloc() != std::locale::classic()) out.imbue(std::locale::classic());
  for (const TextPart& part : parts) part.print(out);
  return out.str();
}

[[noreturn, gnu::noinline]] inline void throw_error(Error::Kind kind,
                                                    std::initializer_list<TextPart> parts) {
  throw Error(kind, text_of_parts(parts));
}

/// The parts, one after another, as a stream prints them. Settings and files hold such text, so its
/// numbers never follow the application's locale.
template <Printable... Parts>
std::string text(const Parts&... parts) {
  return text_of_parts({TextPart(parts)...});
}

/// Throws for input that can't be used.
template <Printable... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw_error(Error::Kind::input, {TextPart(parts)...});
}

/// Throws for a run that broke.
template <Printable... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw_error(Error::Kind::failure, {TextPart(parts)...});
}

/// A byte count as people read it, such as "1.5 GiB".
inline std::string bytes_text(double bytes) {
  constexpr std::array units{"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  std::size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < units.size(); ++unit) bytes /= 1024;
  std::array<char, 48> digits{};
  std::to_chars(digits.data(), &digits.back(), bytes, std::chars_format::fixed, unit == 0 ? 0 : 1);
  return text(digits.data(), " ", units[unit]);
}

}  // namespace detail
}  // namespace dnmf
