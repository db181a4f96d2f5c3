// Bytes read by position, whether they lie plainly in a file or must be inflated to get there.
#pragma once

#include <dnmf/core/file.hpp>
#include <dnmf/core/option_name.hpp>

#ifdef DNMF_WITH_ZLIB
#include <zlib.h>
#endif

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace dnmf::detail {

/// Throws for a file that needs a library which this build lacks.
[[noreturn]] inline void refuse_without(const std::string& name, const char* library,
                                        const char* package) {
  refuse(name, " needs ", library, ", which this build lacks: install the Debian package ", package,
         " and build again");
}

/// Deflate shrinks nothing by more than this, which bounds what a header may claim.
inline constexpr Index most_inflation = 1032;

/// Different objects may be read at the same time; one object only where it has a `file()`.
class Bytes {
 public:
  explicit Bytes(std::string name) : name_(std::move(name)) {}
  Bytes(const Bytes&) = delete;
  Bytes& operator=(const Bytes&) = delete;
  virtual ~Bytes() = default;

  const std::string& name() const { return name_; }
  /// How many bytes there are or, where only reading them would tell, can be.
  virtual Index most() const = 0;
  /// Whether a far position costs no more than a near one.
  virtual bool seeks() const { return true; }
  /// The file, where these bytes are its own.
  virtual const File* file() const { return nullptr; }
  /// Returns how many were read, which is less than `count` only at the end.
  virtual Index read_some(Index offset, void* to, Index count) = 0;

  void read(Index offset, void* to, Index count) {
    if (read_some(offset, to, count) < count) {
      refuse(name_, " is cut short: it ends before byte ", offset + count);
    }
  }
  std::string text_at(Index offset, Index most_bytes) {
    std::string bytes(most_bytes, '\0');
    bytes.resize(read_some(offset, bytes.data(), most_bytes));
    return bytes;
  }

 private:
  std::string name_;
};

class FileBytes final : public Bytes {
 public:
  explicit FileBytes(File file) : FileBytes(file.path(), std::move(file)) {}
  FileBytes(std::string name, File&& file)
      : Bytes(std::move(name)), file_(std::move(file)), size_(file_.size()) {}

  Index most() const override { return size_; }
  const File* file() const override { return &file_; }
  Index read_some(Index offset, void* to, Index count) override {
    count = std::clamp<Index>(size_ - offset, 0, count);
    file_.read(offset, to, count);
    return count;
  }

 private:
  File file_;
  Index size_;
};

/// A stream that goes forward cheaply, and back by starting again.
class InflatedBytes : public Bytes {
 public:
  using Bytes::Bytes;

  bool seeks() const final { return false; }
  Index read_some(Index offset, void* to, Index count) final {
    if (offset < position_) {
      restart();
      position_ = 0;
    }
    std::vector<char> skipped(std::min(offset - position_, 64_KiB));
    while (position_ < offset) {
      if (advance(skipped.data(), std::min(offset - position_, 64_KiB)) == 0) return 0;
    }
    for (Index got = 1; got > 0 && position_ < offset + count;) {
      const Index done = position_ - offset;
      got = advance(static_cast<char*>(to) + done, std::min(count - done, 1_GiB));
    }
    return position_ - offset;
  }

 protected:
  Index position() const { return position_; }

 private:
  virtual void restart() = 0;
  /// Returns how many bytes came: 0 at the end.
  virtual Index next(void* to, Index count) = 0;

  Index advance(void* to, Index count) {
    check_interruption();
    const Index got = next(to, count);
    position_ += got;
    return got;
  }

  Index position_ = 0;
};

#ifdef DNMF_WITH_ZLIB
struct GzipClose {
  void operator()(gzFile file) const { gzclose(file); }
};
using GzipHandle = std::unique_ptr<gzFile_s, GzipClose>;

class GzipBytes final : public InflatedBytes {
 public:
  GzipBytes(const std::filesystem::path& path, Index packed_bytes)
      : InflatedBytes(path),
        most_(packed_bytes * most_inflation),
        in_(gzopen(path.c_str(), "rbe")) {
    if (!in_) refuse("can't open ", name(), ": ", system_reason());
    gzbuffer(in_.get(), 64_KiB);
  }
  Index most() const override { return most_; }

 private:
  void restart() override { gzrewind(in_.get()); }
  Index next(void* to, Index count) override {
    const int got = gzread(in_.get(), to, count);
    int code = Z_OK;
    gzerror(in_.get(), &code);
    if (code == Z_BUF_ERROR) refuse(name(), " is cut short: its gzip stream has no end");
    if (got < 0) refuse(name(), " is damaged: its gzip stream can't be inflated");
    return got;
  }

  Index most_;
  GzipHandle in_;
};
#endif

/// A file's bytes as they are.
inline std::shared_ptr<Bytes> open_plain(const std::filesystem::path& path) {
  std::error_code ignored;
  if (is_other(status(path, ignored)) || is_directory(path, ignored)) {
    refuse(path.string(),
           " is not an ordinary file: input is read more than once, and by position");
  }
  return std::make_shared<FileBytes>(File::open(path));
}

/// A file's bytes, inflated if it is gzipped.
inline std::shared_ptr<Bytes> open_bytes(const std::filesystem::path& path) {
  auto plain = open_plain(path);
  if (plain->text_at(0, 2) != "\x1f\x8b") return plain;
#ifdef DNMF_WITH_ZLIB
  return std::make_shared<GzipBytes>(path, plain->most());
#else
  refuse_without(path, "zlib", "zlib1g-dev");
#endif
}

/// ASCII letters in lower case, whatever the locale.
inline std::string lower_case(std::string_view word) {
  std::string lower{word};
  for (char& letter : lower) letter += letter >= 'A' && letter <= 'Z' ? 'a' - 'A' : 0;
  return lower;
}

/// A file's words in a message: quoted, and cut if long.
inline std::string excerpt(std::string_view words) {
  std::string shown{words.substr(0, 40)};
  std::ranges::replace_if(shown, [](unsigned char letter) { return letter < ' '; }, '?');
  return "'" + shown + (words.size() > 40 ? "...'" : "'");
}

/// Some of a file's names in a message: the first few, each as an excerpt.
inline std::string excerpts(const std::vector<std::string>& names) {
  constexpr std::size_t most = 8;
  std::string list;
  for (std::size_t n = 0; n < std::min(names.size(), most); ++n) {
    list += (n == 0 ? "" : n + 1 == names.size() ? " and " : ", ") + excerpt(names[n]);
  }
  return names.size() > most ? text(list, " and ", names.size() - most, " more") : list;
}

/// An option that is given a file's names, quoted so that a shell takes them as text. Where that
/// can't be done in a plain way, it is the option alone.
inline std::string option_with_names(std::string_view name, const std::vector<std::string>& names) {
  std::string list;
  bool needs_quotes = false;
  for (const std::string& each : names) {
    for (const unsigned char letter : each) {
      if (letter < ' ' || letter == ',' || letter == '\'' || letter == '`') return option(name);
      const bool is_plain = (letter >= '.' && letter <= '9') || letter == '_' ||
                            ((letter | 32U) >= 'a' && (letter | 32U) <= 'z');
      needs_quotes |= !is_plain;
    }
    if (each.empty() || each[0] == '-') return option(name);
    list += (list.empty() ? "" : ",") + each;
  }
  if (list.size() > 200) return option(name);
  return option(name, needs_quotes ? "'" + list + "'" : list);
}

}  // namespace dnmf::detail
