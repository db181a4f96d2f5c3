// Several lists of triplets as one.
#pragma once

#include <dnmf/io/stack/parts.hpp>
#include <dnmf/io/text/triplets.hpp>

namespace dnmf::detail {

/// The matrix has the IDs of all the lists, and each list may have entries anywhere in it.
class TripletFiles final : public MatrixFile {
 public:
  using Indexes = TripletFile::Indexes;

  TripletFiles(MatrixInfo info, std::vector<std::filesystem::path> paths,
               std::vector<FileStamp::State> states, PartOpener open,
               std::shared_ptr<Indexes> indexes)
      : MatrixFile(std::move(info)),
        paths_(std::move(paths)),
        states_(std::move(states)),
        open_(std::move(open)),
        indexes_(std::move(indexes)) {}

  void scan_entries(Block block, EntryVisitor visit) override {
    if (block.empty()) return;
    EntryBuffer out{block, visit};
    for (std::size_t n = 0; n < paths_.size(); ++n) {
      const FilePointer file = open_(paths_[n]);
      const FileStamp& stamp = file->info().stamp;
      if (stamp.state_at_opening() != states_[n]) stamp.refuse_change();
      const auto places_of = [&](Axis axis) {
        std::vector<Index> places;
        visit_labels(file->info().along(axis).labels, file->shape().along(axis),
                     [&](Index, const std::string& id) {
                       const auto place = (*indexes_)[axis == Axis::rows ? 0 : 1].find(id);
                       if (!place) stamp.refuse_change();
                       places.push_back(*place);
                     });
        return places;
      };
      const std::vector<Index> rows = places_of(Axis::rows);
      const std::vector<Index> cols = places_of(Axis::cols);
      file->scan_entries(Block::whole(file->shape()), [&](std::span<Entry> entries) {
        for (const Entry& entry : entries) out.add(rows[entry.row], cols[entry.col], entry.value);
      });
      stamp.check();
    }
    out.flush();
  }

 private:
  std::vector<std::filesystem::path> paths_;
  std::vector<FileStamp::State> states_;
  PartOpener open_;
  std::shared_ptr<Indexes> indexes_;
};

/// Reads the IDs of every list, which every process holds. It doesn't communicate.
inline FilePointer open_triplet_files(std::string name, std::vector<std::filesystem::path> paths,
                                      PartOpener open) {
  const auto indexes = std::make_shared<TripletFiles::Indexes>();
  std::vector<FileStamp::State> states;
  MatrixInfo info{.name = std::move(name)};
  for (const std::filesystem::path& path : paths) {
    const FilePointer file = open(path);
    const MatrixInfo& part = file->info();
    if (states.empty()) info.notes = part.notes;
    states.push_back(part.stamp.state_at_opening());
    info.entries += part.entries;
    info.cols.dropped.insert(part.cols.dropped.begin(), part.cols.dropped.end());
    if (info.repeated_pair.empty() && !part.repeated_pair.empty()) {
      info.repeated_pair = part.repeated_pair;
      info.warnings = part.warnings;
    }
    for (const Axis axis : {Axis::rows, Axis::cols}) {
      visit_labels(
          part.along(axis).labels, part.shape.along(axis),
          [&](Index, const std::string& id) { (*indexes)[axis == Axis::rows ? 0 : 1].add(id); });
    }
  }
  describe_triplets(indexes, info);
  info.notes.push_back(text(paths.size(), " files are read as one list"));
  return std::make_shared<TripletFiles>(std::move(info), std::move(paths), std::move(states),
                                        std::move(open), indexes);
}

}  // namespace dnmf::detail
