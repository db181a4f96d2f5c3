// What checkpoints and saved searches share: a checked header of words, and factors' rows.
#pragma once

#include <dnmf/comm/shared_file.hpp>
#include <dnmf/solve/starts.hpp>

namespace dnmf::detail {

using Words = std::vector<std::uint64_t>;

template <Plain Value>
std::uint64_t word(Value value) {
  return std::bit_cast<std::uint64_t>(value);
}

/// The figures of a run, a rank or a schedule, one after another, to be sent or stored. A type
/// lists its fields once, in `fields(visit)`, for both directions. New fields go last, and keep
/// their values on reading a record from before them.
class Figures {
 public:
  template <std::movable Thing>
  static Words of(Thing& thing) {
    Figures figures{{}, false};
    thing.fields(figures);
    return std::move(figures.words_);
  }
  template <std::movable Thing>
  static void into(Thing& thing, Words words) {
    Figures figures{std::move(words), true};
    thing.fields(figures);
  }

  template <Plain Field>
  void operator()(Field& field) {
    using Bits = std::array<std::uint64_t, sizeof(Field) / 8>;
    auto bits = std::bit_cast<Bits>(field);
    for (std::uint64_t& word : bits) {
      if (!reads_) words_.push_back(word);
      if (reads_ && next_ < words_.size()) word = words_[next_++];
    }
    field = std::bit_cast<Field>(bits);
  }
  template <Plain Field>
  void operator()(std::vector<Field>& fields) {
    std::uint64_t size = fields.size();
    (*this)(size);
    if (reads_) fields.resize(std::min<std::size_t>(size, words_.size()));
    for (Field& field : fields) (*this)(field);
  }

 private:
  Figures(Words words, bool reads) : words_(std::move(words)), reads_(reads) {}

  Words words_;
  bool reads_;
  std::size_t next_ = 0;
};

inline std::uint64_t checksum_of(std::span<const std::uint64_t> words, std::uint64_t sum = 0) {
  for (const std::uint64_t word : words) sum = scramble(sum + 1) ^ word;
  return sum;
}

/// A header begins: magic, version, words in the header, checksum of the version and the words
/// after these four.
struct StoredFormat {
  std::uint64_t magic;
  std::uint64_t version;
  std::size_t fixed_words;  ///< that every header has

  /// Collective. Fills in the header's checksum, and writes it at the start of a file.
  static void write_header(const AnyCommunicator& comm, const SharedFile& draft, Words header) {
    header[3] = checksum_of(std::span{header}.subspan(4), header[1]);
    together(comm, [&] {
      if (comm.rank() == 0) draft.file().write(0, header.data(), 8 * header.size());
    });
    draft.sync();
  }

  /// Empty if it is damaged. Throws for a later version.
  Words read_header(const File& file) const {
    Words header(fixed_words);
    const std::uint64_t words_in_file = file.size() / 8;
    if (words_in_file < fixed_words) return {};
    file.read(0, header.data(), 8 * fixed_words);
    if (header[0] != magic || header[2] < fixed_words || header[2] > words_in_file) return {};
    header.resize(header[2]);
    file.read(0, header.data(), 8 * header.size());
    if (header[3] != checksum_of(std::span{header}.subspan(4), header[1])) return {};
    if (header[1] > version) {
      refuse(file.path().string(), " has format version ", header[1], ", and needs a newer dnmf");
    }
    return header;
  }
};

/// Writes or reads a factor's rows at `offset`, unpadded, and returns their part of a checksum.
template <Scalar T>
std::uint64_t transfer_block(const File& file, Index offset, const DenseBlock<T>& block,
                             bool writes) {
  std::uint64_t checksum = 0;
  std::vector<T> values;
  for_each_part(block, [&](DenseView<T> x, Range where) {
    values.resize(x.rows * x.cols);
    const DenseView<T> packed{values.data(), x.rows, x.cols};
    const Index at = offset + where.begin * x.cols * size_of<T>;
    if (writes) {
      copy(x, packed);
      file.write(at, values.data(), values.size() * sizeof(T));
    } else {
      file.read(at, values.data(), values.size() * sizeof(T));
      copy(packed, x);
    }
    for (std::size_t e = 0; e < values.size(); ++e)
      checksum += checksum_term(values[e], 0, at + e * sizeof(T));
  });
  return checksum;
}

}  // namespace dnmf::detail
