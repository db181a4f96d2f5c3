// The folder of a run's results.
#pragma once

#include <dnmf/comm/shared_file.hpp>
#include <dnmf/runtime/json.hpp>
#include <dnmf/runtime/model/extras.hpp>
#include <dnmf/runtime/model/label_list.hpp>
#include <dnmf/runtime/model/publishing.hpp>

#include <list>
#include <set>

namespace dnmf::detail {

using Paths = std::vector<std::filesystem::path>;

/// A file of one of these names is taken for a part of the folder's result, whoever wrote it.
inline constexpr std::array result_names{
    "run.json",     "report.html",  "W.npy",       "H.npy",        "W.csv",
    "H.csv",        "W.h5",         "H.h5",        "W_spread.npy", "H_spread.npy",
    "W_spread.csv", "H_spread.csv", "W_spread.h5", "H_spread.h5"};

/// A file of one of these names is a part of the result only if run.json lists it.
inline constexpr std::array listed_names{"top.csv",           "row_labels.txt",
                                         "column_labels.txt", "input_column_labels.txt",
                                         "row_errors.csv",    "column_errors.csv"};

/// The format in which a folder has a factor, such as "W"; empty if it has none of that name.
inline std::string stored_format(const std::filesystem::path& folder, const std::string& name) {
  for (const char* format : {"npy", "h5", "csv"}) {
    if (std::error_code absent; exists(folder / (name + "." + format), absent)) return format;
  }
  return {};
}

/// Throws if writing or removing `output` would destroy one of the inputs, by any path or link.
inline void protect(const Paths& inputs, const std::filesystem::path& output) {
  for (const std::filesystem::path& input : inputs) {
    std::error_code absent;
    if (!equivalent(input, output, absent)) continue;
    refuse("this run reads ", input.string(), ", which its output would replace or remove: ",
           "write somewhere else, or move that file");
  }
}

/// Collective. Completes a result whose run was killed as it published, if the folder holds one.
inline void finish_publishing(const AnyCommunicator& comm, const std::filesystem::path& folder) {
  together(comm, [&] {
    std::error_code unreadable;
    if (comm.rank() != 0) return;
    refresh_folder(folder);
    if (!exists(Replacement::journal_in(folder), unreadable)) return;
    const FolderLock lock{folder};
    if (lock.is_busy()) refuse("another run is just replacing the result in ", folder.string());
    Replacement::finish(folder);
  });
  refresh_folder(folder);
}

/// The files of one run, which take the place of the folder's earlier result together or not at
/// all. No other run can use the folder while this lives. Every call is collective.
class ResultFolder {
 public:
  /// Makes the folder if need be, and clears up after killed runs. Throws if it can't be written
  /// to, if another run has it, or if one of the `inputs` would be lost. A folder that was made
  /// here goes again if nothing is published in it.
  ResultFolder(AnyCommunicator comm, std::filesystem::path folder, Paths inputs = {})
      : comm_(std::move(comm)), folder_(std::move(folder)), inputs_(std::move(inputs)) {
    on_first([&] {
      make_folder(folder_, made_);
      if (lock_.emplace(folder_).is_busy()) {
        refuse("another run is writing in ", folder_.string(),
               ": wait for it, or choose another folder");
      }
      Replacement::finish(folder_);
      remove_all_stale_drafts();
      for (const std::string& name : earlier_names()) check_replaceable(name);
    });
    try {
      const SharedFile trial{comm_, folder_ / "run.json"};
    } catch (const Error& error) {
      refuse("every process must be able to write in ", folder_.string(), ": ", error.what());
    }
  }

  const std::filesystem::path& folder() const { return folder_; }

  /// A new file, which the caller fills before it adds another. The name may begin with a
  /// subfolder, as in "rank-3/W.npy".
  SharedFile& add(const std::string& name) {
    if (!drafts_.empty()) drafts_.back().close();
    on_first([&] {
      check_replaceable(name);
      make_folder((folder_ / name).parent_path(), made_inside_);
    });
    SharedFile& draft = drafts_.emplace_back(comm_, folder_ / name);
    names_.push_back(name);
    return draft;
  }

  /// The content is that of the first process.
  void add_text(const std::string& name, const std::string& content) {
    add_long_text(name, [&](TextSink out) { out(content); });
  }

  /// The first process calls `write`, which gives the content a piece at a time.
  void add_long_text(const std::string& name, FunctionRef<void(TextSink)> write) {
    const SharedFile& out = add(name);
    on_first([&] {
      Index written = 0;
      write([&](std::string_view piece) {
        out.file().write(written, piece.data(), std::ssize(piece));
        written += std::ssize(piece);
      });
    });
  }

  /// As add_long_text, but every process calls `write`, which may communicate. Each piece is
  /// collective, and its content is that of the first process.
  void add_joint_text(const std::string& name, FunctionRef<void(TextSink)> write) {
    const SharedFile& out = add(name);
    Index written = 0;
    write([&](std::string_view piece) {
      on_first([&] { out.file().write(written, piece.data(), std::ssize(piece)); });
      written += std::ssize(piece);
    });
  }

  /// The files added so far whose names begin with `place`, counted from there. run.json lists them
  /// as "files", so that the next run can tell this result's files from the user's.
  std::vector<std::string> names_in(const std::string& place) const {
    std::vector<std::string> names;
    for (const std::string& name : names_) {
      if (name.starts_with(place)) names.push_back(name.substr(place.size()));
    }
    return names;
  }

  /// Gives the files their names, in the order that they were added, and removes what is left of
  /// the earlier result. Add run.json last.
  void publish() {
    if (!drafts_.empty()) drafts_.back().close();
    on_first([&] {
      Replacement replacement;
      for (const std::string& name : earlier_names()) {
        if (std::ranges::count(names_, name) == 0) replacement.changes.push_back({name, {}});
      }
      auto draft = drafts_.begin();
      for (const std::filesystem::path name : names_) {
        replacement.changes.push_back(
            {name, name.parent_path() / (draft++)->draft_path().filename()});
      }
      replacement.commit(folder_);
      for (SharedFile& committed : drafts_) committed.keep_draft();
      replacement.apply(folder_);
    });
    drafts_.clear();
    names_.clear();
  }

 private:
  /// Removes, at its end, those of its folders that are empty.
  struct NewFolders {
    NewFolders() = default;
    NewFolders(const NewFolders&) = delete;
    NewFolders& operator=(const NewFolders&) = delete;
    ~NewFolders() {
      for (const auto& folder : innermost_first) ::rmdir(folder.c_str());
    }
    Paths innermost_first;
  };

  void on_first(FunctionRef<void()> work) const {
    together(comm_, [&] {
      if (comm_.rank() == 0) work();
    });
  }

  static void make_folder(const std::filesystem::path& folder, NewFolders& made) {
    std::error_code error;
    for (auto missing = folder; !missing.empty() && !exists(missing, error) && !error;
         missing = missing.parent_path()) {
      made.innermost_first.push_back(missing);
    }
    create_directories(folder, error);
    if (error) refuse("can't make the folder ", folder.string(), ": ", error.message());
  }

  void check_replaceable(const std::string& name) const {
    std::error_code absent;
    if (is_directory(folder_ / name, absent)) refuse((folder_ / name).string(), " is a folder");
    protect(inputs_, folder_ / name);
  }

  /// The files that an earlier result may have: those of the usual names, and those that it lists.
  std::set<std::string> earlier_names() const {
    std::set<std::string> names{result_names.begin(), result_names.end()};
    const auto only_files = [](int depth, Json::parse_event_t event, const Json& parsed) {
      return depth != 1 || event != Json::parse_event_t::key || parsed == "files";
    };
    std::error_code absent;
    if (!is_regular_file(folder_ / "run.json", absent)) return names;
    const Json record = Json::parse(std::ifstream{folder_ / "run.json"}, only_files, false);
    if (!record.contains("files")) return names;
    for (const Json& name : record["files"]) {
      if (name.is_string() && is_inner_name(name.get<std::string>()))
        names.insert(name.get<std::string>());
    }
    return names;
  }

  void remove_all_stale_drafts() const {
    const auto clear = [](const std::filesystem::path& folder) {
      for (const char* name : result_names) remove_stale_drafts(folder / name);
      for (const char* name : listed_names) remove_stale_drafts(folder / name);
      for (const ExtraKind& kind : extra_kinds) {
        for (const char* format : {".npy", ".csv", ".h5"})
          remove_stale_drafts(folder / text(kind.name, format));
      }
    };
    clear(folder_);
    remove_stale_drafts(folder_ / "checkpoint.dnmf");
    for (const std::filesystem::path& entry : entries_of(folder_)) {
      if (!entry.filename().string().starts_with("rank-") || entries_of(entry).empty()) continue;
      clear(entry);
      ::rmdir(entry.c_str());
    }
  }

  AnyCommunicator comm_;
  std::filesystem::path folder_;
  Paths inputs_;
  // These end in the reverse of this order, so that each folder is empty when its turn comes.
  NewFolders made_;
  std::optional<FolderLock> lock_;
  NewFolders made_inside_;
  std::list<SharedFile> drafts_;
  std::vector<std::string> names_;
};

}  // namespace dnmf::detail
