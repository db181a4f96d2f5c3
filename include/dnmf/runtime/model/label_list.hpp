// A model's own copy of its labels, and the lists of them that it saves beside its factors. A list
// has one label a line, byte for byte, with \n, \r and \\ for a line feed, a carriage return and a
// backslash.
#pragma once

#include <dnmf/core/function_ref.hpp>
#include <dnmf/runtime/data/labelled_matrix.hpp>
#include <dnmf/runtime/model/long_list.hpp>

#include <memory>

namespace dnmf::detail {

/// Takes a long text a piece at a time.
using TextSink = FunctionRef<void(std::string_view)>;

/// Gives the whole of a file to a sink.
inline void read_text(const std::filesystem::path& path, TextSink out) {
  const File file = File::open(path);
  std::string piece;
  for_each_piece({0, file.size()}, 64_KiB, [&](Range bytes) {
    piece.resize(bytes.size());
    file.read(bytes.begin, piece.data(), bytes.size());
    out(piece);
  });
}

/// Collects labels within the memory cap. Each is stored as its length and then its bytes.
class LabelStore {
 public:
  explicit LabelStore(const Budget& budget) : bytes_(budget) {}

  void add(std::string_view label) {
    if (label.size() > std::numeric_limits<Length>::max()) refuse("a label is longer than 4 GiB");
    if (count_++ % stride == 0) starts_.push_back(bytes_.size());
    const auto length = static_cast<Length>(label.size());
    bytes_.append({reinterpret_cast<const char*>(&length), sizeof length});
    bytes_.append(label);
  }

  Index size() const { return count_; }

  /// Hands the labels over to a source that owns them.
  LabelSource finish() && {
    bytes_.evict();
    const auto store = std::make_shared<const LabelStore>(std::move(*this));
    return lasting_labels([store](Range range) { return store->read(range); });
  }

 private:
  using Length = std::uint32_t;
  static constexpr Index stride = 128;  ///< labels between two whose places are remembered

  std::vector<std::string> read(Range range) const {
    std::vector<std::string> labels;
    if (range.empty()) return labels;
    if (range.begin < 0 || range.end > count_) refuse("there are only ", count_, " labels");
    labels.reserve(range.size());
    const char* next = bytes_.data() + starts_[range.begin / stride];
    for (Index line = range.begin / stride * stride; line < range.end; ++line) {
      Length length = 0;
      std::memcpy(&length, next, sizeof length);
      if (line >= range.begin) labels.emplace_back(next + sizeof length, length);
      next += sizeof length + length;
    }
    bytes_.evict();
    return labels;
  }

  LongList<char> bytes_;
  std::vector<Index> starts_;
  Index count_ = 0;
};

/// Calls visit(label) on the first `count` labels of a source, holding only a few at a time.
inline void for_each_label_of(const LabelSource& source, Index count, TextSink visit) {
  for_each_piece({0, count}, 8_KiB, [&](Range some) {
    check_interruption();
    const std::vector<std::string> labels = source(some);
    if (std::ssize(labels) != some.size()) {
      refuse("a source of labels gave ", labels.size(), " when it was asked for ", some.size());
    }
    for (const std::string& label : labels) visit(label);
  });
}

/// The same labels, from a source that needs no file and nothing of the caller's.
inline LabelSource owned_labels(const LabelSource& source, Index count, const Budget& budget) {
  if (!source || source.target<LastingLabels>() != nullptr) return source;
  LabelStore store{budget};
  for_each_label_of(source, count, [&](std::string_view label) { store.add(label); });
  return std::move(store).finish();
}

inline void write_label_list(const LabelSource& labels, Index count, TextSink out) {
  std::string lines;
  for_each_label_of(labels, count, [&](std::string_view label) {
    for (const char letter : label) {
      if (letter == '\n' || letter == '\r' || letter == '\\') lines += '\\';
      lines += letter == '\n' ? 'n' : letter == '\r' ? 'r' : letter;
    }
    lines += '\n';
    if (std::ssize(lines) >= 256_KiB) out(std::exchange(lines, {}));
  });
  out(lines);
}

/// Throws unless the file has `count` lines.
inline LabelSource read_label_list(const std::filesystem::path& path, Index count,
                                   const Budget& budget) {
  LabelStore store{budget};
  std::string label;
  bool escaped = false;
  read_text(path, [&](std::string_view piece) {
    for (const char letter : piece) {
      if (letter == '\r') continue;
      if (letter == '\n') {
        store.add(label);
        label.clear();
      } else if (std::exchange(escaped, !escaped && letter == '\\')) {
        label += letter == 'n' ? '\n' : letter == 'r' ? '\r' : letter;
      } else if (!escaped) {
        label += letter;
      }
    }
  });
  if (store.size() != count) {
    refuse(path.string(), " has ", store.size(), " labels, and the model needs ", count);
  }
  return std::move(store).finish();
}

}  // namespace dnmf::detail
