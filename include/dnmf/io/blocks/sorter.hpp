// Sorts a block's entries into lines and sums repeats, in bounded memory and linear time.
#pragma once

#include <dnmf/core/storage.hpp>
#include <dnmf/io/arrays/files.hpp>
#include <dnmf/io/blocks/precision.hpp>
#include <dnmf/io/pipeline.hpp>

#include <numeric>

namespace dnmf::detail {

/// The room that reading may take beside what it returns.
struct Workspace {
  Index memory = 0;                 ///< bytes, or 0 for no limit; a few MiB are always taken
  std::filesystem::path scratch{};  ///< for what exceeds that; empty for the temporary folder
};

/// A radix sort from the top. Entries are dealt into buckets by their place, in pages that go to a
/// scratch file when memory is full; a bucket is dealt again until it is small enough to sort in
/// cache. It is stable, so repeats are summed in the file's order whatever the memory.
template <Scalar T>
class EntrySorter {
 public:
  EntrySorter(Block block, Axis major, Index most_entries, const Workspace& room)
      : corner_(block), by_rows_(major == Axis::rows), scratch_folder_(room.scratch) {
    const Index memory = room.memory > 0 ? std::max(room.memory, 4_MiB) : Index{1} << 60U;
    const Index bytes = std::min(most_entries, memory / size_of<Record>) * size_of<Record>;
    page_records_ = divide_up(std::max(256_KiB, bytes / 16384), size_of<Record>);
    const Index pages = memory / (page_records_ * size_of<Record>);
    pages_allowed_ = pages / 3;
    fan_bits_ = std::min<int>(std::bit_width<std::uint64_t>(pages / 3) - 1, 8);
    threads_ = std::clamp<Index>(pages / 16, 1, std::min(default_threads(), 4));
    leaf_records_ = page_records_ * std::clamp<Index>(pages / 8 / threads_, 1, 12);

    const auto bits = [&](Axis axis) -> int {
      return std::bit_width<std::uint64_t>(std::max<Index>(block.along(axis).size() - 1, 0));
    };
    index_bits_ = bits(other(major));
    start_dealing(0, bits(major) + index_bits_, most_entries);
  }

  void add(Index row, Index col, T value) {
    row -= corner_.rows.begin;
    col -= corner_.cols.begin;
    deal({Key(by_rows_ ? row : col) << index_bits_ | Key(by_rows_ ? col : row), value});
    ++size_;
  }
  Index size() const { return size_; }

  /// Calls visit(line, index, sum) for each place in order, counting from the block's corner, and
  /// gives the entries' memory back as it goes.
  template <std::invocable<Index, Index, double> Visit>
  void drain(const Visit& visit) {
    finish_dealing();
    std::vector<Leaf> leaves(threads_);
    std::optional<Sum> open;  // repeats may go on in the next leaf
    const auto emit = [&visit, bits = index_bits_](Sum sum) {
      visit(Index(sum.key >> bits), Index(sum.key & ((Key{1} << bits) - 1)), sum.value);
    };
    const auto deliver = [&](int thread) {
      const std::vector<Record>& records = leaves[thread].records;
      Sum sum = open.value_or(Sum{records[0].key, 0});
      for (const Record record : records) {
        if (record.key == sum.key) {
          sum.value += record.value;
        } else {
          emit(std::exchange(sum, {record.key, record.value}));
        }
      }
      open = sum;
    };
    run_pipeline(
        threads_, [&](int thread) { return next_leaf(leaves[thread].records); },
        [&](int thread) { leaves[thread].sort(); }, deliver);
    if (open) emit(*open);
  }

 private:
  using Key = std::uint64_t;  // the line, above the index within it
  struct [[gnu::packed]] Record {
    Key key;
    T value;
  };
  struct Sum {
    Key key;
    double value;
  };
  struct Page {
    Storage memory;  ///< empty while the page is in the scratch file
    Index count = 0;
    Index place = 0;
  };
  struct Bucket {
    Page open;
    Index room = 0;  ///< of the open page
    Key least = ~Key{0};
    Key greatest = 0;
    Index count = 0;
    std::vector<Page> pages;
  };

  struct alignas(64) Leaf {
    std::vector<Record> records;
    std::vector<Record> spare;
    std::vector<std::uint32_t> ends;

    /// From the lowest digit up, with digits small enough for their counts to stay in cache.
    void sort() {
      const auto before = [](const Record& a, const Record& b) { return a.key < b.key; };
      if (std::is_sorted(records.begin(), records.end(), before)) return;
      Key differing = 0;
      for (const Record& record : records) differing |= record.key ^ records[0].key;
      const int bits = std::bit_width(differing);
      const int widest = std::clamp<int>(std::bit_width(records.size()), 4, 13);
      const int digit_bits = divide_up(bits, divide_up(bits, widest));
      const Key mask = (Key{1} << digit_bits) - 1;
      spare.resize(records.size());
      for (int shift = 0; shift < bits; shift += digit_bits) {
        ends.assign(mask + 1, 0);
        for (const Record& record : records) ++ends[record.key >> shift & mask];
        std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), 0U);
        for (const Record& record : records) spare[ends[record.key >> shift & mask]++] = record;
        records.swap(spare);
      }
    }
  };

  /// Prepares for `count` keys, of which none exceeds `least` by more than `key_bits` bits.
  void start_dealing(Key least, int key_bits, Index count) {
    const int wanted = std::bit_width<std::uint64_t>(count / page_records_ / 4);
    const int bits = std::min({std::max(wanted, 1), fan_bits_, key_bits});
    least_ = least;
    shift_ = key_bits - bits;
    dealt_ = std::vector<Bucket>(std::size_t{1} << bits);
  }

  [[gnu::always_inline]] void deal(Record record) {
    const Key key = record.key;
    Bucket& bucket = dealt_[(key - least_) >> shift_];
    if (bucket.open.count == bucket.room) [[unlikely]]
      turn_page(bucket);
    bucket.open.memory.template as<Record>()[bucket.open.count++] = record;
    bucket.least = std::min(bucket.least, key);
    bucket.greatest = std::max(bucket.greatest, key);
  }

  void turn_page(Bucket& bucket) {
    if (bucket.open.count > 0) close_page(bucket);
    if (bucket.open.memory.data() == nullptr) {
      bucket.open.memory = Storage{page_records_ * size_of<Record>};
    }
    bucket.room = page_records_;
  }

  void close_page(Bucket& bucket) {
    const Index count = std::exchange(bucket.open.count, 0);
    bucket.count += count;
    if (pages_held_ < pages_allowed_) {
      bucket.pages.push_back({std::exchange(bucket.open.memory, {}), count});
      ++pages_held_;
      return;
    }
    if (!scratch_) scratch_ = File::scratch(scratch_folder_);
    if (free_places_.empty()) free_places_.push_back(places_++ * page_records_ * size_of<Record>);
    scratch_->write(free_places_.back(), bucket.open.memory.data(), count * size_of<Record>);
    bucket.pages.push_back({{}, count, free_places_.back()});
    free_places_.pop_back();
  }

  void finish_dealing() {
    for (; !dealt_.empty(); dealt_.pop_back()) {
      Bucket& bucket = dealt_.back();
      if (bucket.open.count > 0) close_page(bucket);
      bucket.open = {};
      std::ranges::reverse(bucket.pages);
      if (bucket.count > 0) waiting_.push_back(std::move(bucket));
    }
  }

  /// Appends the bucket's next page to `records`, and frees it.
  void take_page(Bucket& bucket, std::vector<Record>& records) {
    const Page page = std::move(bucket.pages.back());
    bucket.pages.pop_back();
    if (const Record* held = page.memory.template as<Record>()) {
      records.insert(records.end(), held, held + page.count);
      --pages_held_;
      return;
    }
    records.resize(records.size() + page.count);
    scratch_->read(page.place, &*(records.end() - page.count), page.count * size_of<Record>);
    free_places_.push_back(page.place);
  }

  bool next_leaf(std::vector<Record>& records) {
    const auto is_too_large = [&](const Bucket& bucket) {
      return bucket.count > leaf_records_ && bucket.least != bucket.greatest;
    };
    while (!waiting_.empty() && is_too_large(waiting_.back())) {
      Bucket bucket = std::move(waiting_.back());
      waiting_.pop_back();
      start_dealing(bucket.least, std::bit_width(bucket.greatest - bucket.least), bucket.count);
      while (!bucket.pages.empty()) {
        records.clear();
        take_page(bucket, records);
        for (const Record& record : records) deal(record);
      }
      finish_dealing();
    }
    if (waiting_.empty()) return false;
    Bucket& bucket = waiting_.back();
    records.clear();
    records.reserve(std::min(bucket.count, leaf_records_));
    while (!bucket.pages.empty() && std::ssize(records) < leaf_records_) take_page(bucket, records);
    if (bucket.pages.empty()) waiting_.pop_back();
    return true;
  }

  Block corner_;
  bool by_rows_;
  int index_bits_ = 0;
  Index size_ = 0;

  Index page_records_ = 0;
  Index leaf_records_ = 0;
  Index pages_allowed_ = 0;
  int fan_bits_ = 0;
  int threads_ = 1;

  Key least_ = 0;
  int shift_ = 0;
  std::vector<Bucket> dealt_;
  std::vector<Bucket> waiting_;  ///< the first in order is at the back
  Index pages_held_ = 0;

  std::filesystem::path scratch_folder_;
  std::optional<File> scratch_;
  Index places_ = 0;
  std::vector<Index> free_places_;
};

/// At most how many entries a file stores in a block; exact for whole lines of a compressed one.
inline Index most_entries(MatrixFile& file, Block block) {
  if (block.empty() || !file.info().sparse) return block.shape().size();
  Index sum = 0;
  const auto add = [&](const FilePointer& part, Block stored, Block) {
    sum += most_entries(*part, stored);
  };
  if (file.arrays() == nullptr) return file.for_each_part(block, add) ? sum : file.info().entries;
  return stored_range(file, block.along(file.info().major)).size();
}

/// The entries of a block of any file in the order of lines along `major`, each place once.
template <Scalar T>
class SortedEntries {
 public:
  SortedEntries(MatrixFile& file, Block block, Axis major, const Workspace& room,
                PrecisionGuard<T>& precision)
      : file_(file),
        block_(block),
        by_rows_(major == Axis::rows),
        most_(most_entries(file, block)) {
    if (block.empty() || is_sorted(file, major, block.along(major))) return;
    sorter_.emplace(block, major, most_, room);
    file.scan_entries(block, [&](std::span<Entry> entries) {
      for (const Entry& entry : entries) sorter_->add(entry.row, entry.col, precision(entry));
    });
    most_ = sorter_->size();
  }

  /// Of a file whose entries are known to be in order.
  SortedEntries(MatrixFile& file, Block block)
      : file_(file),
        block_(block),
        by_rows_(file.info().major == Axis::rows),
        most_(most_entries(file, block)) {}

  Index most() const { return most_; }
  /// Calls visit(line, index, value), counting from the block's corner. May be called once.
  template <std::invocable<Index, Index, double> Visit>
  void drain(const Visit& visit) {
    if (sorter_) return sorter_->drain(visit);
    if (block_.empty()) return;
    file_.scan_entries(block_, [&](std::span<Entry> entries) {
      for (const Entry& entry : entries) {
        const Index row = entry.row - block_.rows.begin;
        const Index col = entry.col - block_.cols.begin;
        visit(by_rows_ ? row : col, by_rows_ ? col : row, entry.value);
      }
    });
  }
  /// A value of `drain` in T. A sum of repeats may overflow though none of them did.
  T converted(PrecisionGuard<T>& precision, Index line, Index index, double value) const {
    return precision({block_.rows.begin + (by_rows_ ? line : index),
                      block_.cols.begin + (by_rows_ ? index : line), value});
  }

 private:
  MatrixFile& file_;
  Block block_;
  bool by_rows_;
  Index most_;
  std::optional<EntrySorter<T>> sorter_;
};

}  // namespace dnmf::detail
