// The files of a stack: what every process knows of each, and the few that it has open.
#pragma once

#include <dnmf/io/labels.hpp>

#include <deque>
#include <unordered_map>

namespace dnmf::detail {

using PartOpener = std::function<FilePointer(const std::filesystem::path&)>;

/// What is known of one axis of a file without opening it.
struct PartLines {
  bool has_labels = false;
  bool has_types = false;
  bool has_groups = false;
  std::uint64_t hash = 0;  ///< of the labels in order, where other files must have the same
};

/// What is known of a file without opening it.
struct PartSummary {
  Shape shape;
  Index entries = 0;
  Index held_bytes = 0;
  FileStamp::State state{};
  Axis major = Axis::rows;
  bool sparse = false;
  bool single = false;
  bool unfolded = false;
  bool is_narrow = false;
  NumberType narrow;
  PartLines rows;
  PartLines cols;

  const PartLines& along(Axis axis) const { return axis == Axis::rows ? rows : cols; }
};

/// Files on a grid, which is filled row by row. A band is a row of the grid (for Axis::rows) or a
/// column of it, and its files have those lines of the matrix in common.
class Parts {
 public:
  /// For each line of a file, its place among the band's lines. Empty where it is the same.
  using Places = std::vector<Index>;

  struct Open {
    Index number = 0;
    FilePointer file;
    Places rows{};
    Places cols{};
  };

  Parts(std::vector<std::filesystem::path> paths, Shape grid, bool by_name, PartOpener open)
      : paths_(std::move(paths)), grid_(grid), by_name_(by_name), open_(std::move(open)) {}

  Index size() const { return grid_.size(); }
  Shape grid() const { return grid_; }
  const std::filesystem::path& path(Index number) const { return paths_[number]; }
  const PartSummary& summary(Index number) const { return summaries_[number]; }

  /// Opens a file for the first time, and calls look(its description).
  PartSummary summarise(Index number, FunctionRef<void(const MatrixInfo&)> look) const {
    const FilePointer file = open_(paths_[number]);
    const MatrixInfo& info = file->info();
    look(info);
    const auto lines = [&](Axis axis) {
      const AxisInfo& all = info.along(axis);
      PartLines found{.has_labels = all.labels != nullptr,
                      .has_types = all.types != nullptr,
                      .has_groups = all.groups != nullptr};
      if (!by_name_ || grid_.along(other(axis)) == 1) return found;
      visit_labels(all.labels, info.shape.along(axis), [&](Index, const std::string& label) {
        found.hash = found.hash * 0x100000001b3U + std::hash<std::string>{}(label);
      });
      return found;
    };
    return {.shape = info.shape,
            .entries = info.entries,
            .held_bytes = info.held_bytes,
            .state = info.stamp.state_at_opening(),
            .major = info.major,
            .sparse = info.sparse,
            .single = info.single,
            .unfolded = info.unfolded,
            .is_narrow = info.narrow.has_value(),
            .narrow = info.narrow.value_or(NumberType{}),
            .rows = lines(Axis::rows),
            .cols = lines(Axis::cols)};
  }

  /// Takes the summaries of all the files, and lays them out. Throws for one that doesn't fit.
  void lay_out(std::vector<PartSummary> summaries) {
    summaries_ = std::move(summaries);
    for (const Axis axis : {Axis::rows, Axis::cols}) {
      Bands& bands = bands_[axis == Axis::rows ? 0 : 1];
      for (Index band = 0; band < grid_.along(axis); ++band) {
        Index leader = number_at(axis, band, 0);
        for (Index n = grid_.along(other(axis)); n-- > 0;) {
          const Index number = number_at(axis, band, n);
          if (summaries_[number].along(axis).has_labels) leader = number;
        }
        bands.leaders.push_back(leader);
        bands.bounds.push_back(bands.bounds.back() + summaries_[leader].shape.along(axis));
        if (bands.bounds.back() > Index{1} << 62U) refuse("the files have too many lines in all");
      }
    }
    for (Index number = 0; number < size(); ++number) {
      for (const Axis axis : {Axis::rows, Axis::cols}) check_size(number, axis);
    }
  }

  Shape shape() const { return {along(Axis::rows).bounds.back(), along(Axis::cols).bounds.back()}; }
  Block block_of(Index number) const {
    return {lines_of(Axis::rows, band_of(number, Axis::rows)),
            lines_of(Axis::cols, band_of(number, Axis::cols))};
  }
  Range lines_of(Axis axis, Index band) const {
    return {along(axis).bounds[band], along(axis).bounds[band + 1]};
  }
  /// The bands that hold some lines.
  Range bands_of(Axis axis, Range lines) const {
    const std::vector<Index>& bounds = along(axis).bounds;
    if (lines.empty()) return {};
    return {std::ranges::upper_bound(bounds, lines.begin) - bounds.begin() - 1,
            std::ranges::lower_bound(bounds, lines.end) - bounds.begin()};
  }
  /// The file that gives a band its labels and their order: its first that has any.
  Index leader_of(Axis axis, Index band) const { return along(axis).leaders[band]; }
  /// Whether a file's labels are not those of its band, in their order.
  bool is_reordered(Index number, Axis axis) const {
    const PartLines& mine = summaries_[number].along(axis);
    return mine.has_labels &&
           mine.hash != summaries_[leader_of(axis, band_of(number, axis))].along(axis).hash;
  }

  /// Throws if the file has changed, or if its labels are not its band's in some order.
  std::shared_ptr<const Open> open(Index number) {
    for (const auto& each : recent_) {
      if (each->number == number) return each;
    }
    check_interruption();
    constexpr std::size_t most_open = 2;
    if (recent_.size() == most_open) recent_.pop_front();
    const FilePointer file = open_again(number);
    return recent_.emplace_back(std::make_shared<const Open>(Open{
        number, file, places_of(number, *file, Axis::rows), places_of(number, *file, Axis::cols)}));
  }

 private:
  struct Bands {
    std::vector<Index> bounds{0};
    std::vector<Index> leaders{};
    Index indexed = -1;                               ///< the leader whose labels were last needed
    std::unordered_map<std::string, Index> places{};  ///< of those labels; -1 for a repeated one
  };

  const Bands& along(Axis axis) const { return bands_[axis == Axis::rows ? 0 : 1]; }
  Index band_of(Index number, Axis axis) const {
    return axis == Axis::rows ? number / grid_.cols : number % grid_.cols;
  }
  Index number_at(Axis axis, Index band, Index n) const {
    return axis == Axis::rows ? band * grid_.cols + n : n * grid_.cols + band;
  }

  std::string stack_advice(Axis axis) const {
    return text("if the files have their ", line_name(other(axis)), "s in common, give ",
                option("stack", axis == Axis::rows ? "rows" : "columns"));
  }

  void check_size(Index number, Axis axis) const {
    const Index leader = leader_of(axis, band_of(number, axis));
    const Shape mine = summaries_[number].shape;
    const Shape theirs = summaries_[leader].shape;
    if (summaries_[number].unfolded != summaries_[leader].unfolded) {
      refuse(paths_[number].string(), " and ", paths_[leader].string(),
             " can't be stacked: only one has more than two dimensions");
    }
    if (mine.along(axis) == theirs.along(axis)) return;
    const bool suits_other_way = mine.along(other(axis)) == theirs.along(other(axis));
    refuse(paths_[number].string(), " is ", mine, " and ", paths_[leader].string(), " is ", theirs,
           ", but they must have the same ", line_name(axis), "s",
           suits_other_way ? ": " + stack_advice(axis) : "");
  }

  FilePointer open_again(Index number) const {
    FilePointer file = open_(paths_[number]);
    if (file->info().stamp.state_at_opening() != summaries_[number].state ||
        file->shape() != summaries_[number].shape) {
      refuse(paths_[number].string(), " changed while it was being read");
    }
    return file;
  }

  Places places_of(Index number, const MatrixFile& file, Axis axis) {
    if (!is_reordered(number, axis)) return {};
    Bands& bands = bands_[axis == Axis::rows ? 0 : 1];
    const Index leader = leader_of(axis, band_of(number, axis));
    const Index count = file.shape().along(axis);
    if (std::exchange(bands.indexed, -1) != leader) {
      bands.places.clear();
      visit_labels(open_again(leader)->info().along(axis).labels, count,
                   [&](Index line, const std::string& label) {
                     if (!bands.places.try_emplace(label, line).second) bands.places[label] = -1;
                   });
    }
    bands.indexed = leader;

    Places places;
    std::vector<bool> is_taken(count);
    visit_labels(file.info().along(axis).labels, count, [&](Index, const std::string& label) {
      const auto found = bands.places.find(label);
      const bool is_known = found != bands.places.end();
      if (!is_known || found->second < 0 || is_taken[found->second]) {
        refuse(paths_[number].string(), " can't be joined by name with ", paths_[leader].string(),
               ": its ", line_name(axis), " ", excerpt(label),
               is_known ? " is repeated" : " is not in that file; " + stack_advice(axis),
               "; if their order is the same, give ", option("match", "position"));
      }
      is_taken[places.emplace_back(found->second)] = true;
    });
    return places;
  }

  std::vector<std::filesystem::path> paths_;
  Shape grid_;
  bool by_name_;
  PartOpener open_;
  std::vector<PartSummary> summaries_;
  std::array<Bands, 2> bands_;
  std::deque<std::shared_ptr<const Open>> recent_;
};

}  // namespace dnmf::detail
