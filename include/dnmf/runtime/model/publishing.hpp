// Replacing several files of a folder as one, by one process at a time.
#pragma once

#include <dnmf/core/file.hpp>

#include <chrono>
#include <fstream>
#include <optional>
#include <thread>

namespace dnmf::detail {

/// The right to write results in a folder. It ends with the process, however that ends. Where files
/// can't be locked, everyone has it.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder) : path_(folder / ".dnmf-lock") {
    // A holder removes the file as it leaves, so the one locked here may have lost its name.
    for (int attempt = 0; attempt < 10; ++attempt) {
      try {
        file_ = File::join(path_, {}, O_CREAT);
      } catch (const Error&) {
        return;  // The first real write says what is wrong with the folder.
      }
      busy_ = file_->lock(File::Lock::exclusive) == File::Locking::busy;
      if (!busy_ && still_has_its_name()) return;
      file_.reset();
      if (busy_) return;
      refresh_folder(folder);
    }
  }
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock() {
    if (file_) ::unlink(path_.c_str());
  }

  /// Whether another run holds it.
  bool is_busy() const { return busy_; }

 private:
  bool still_has_its_name() const {
    struct stat held{}, named{};
    return ::fstat(file_->descriptor(), &held) == 0 && ::stat(path_.c_str(), &named) == 0 &&
           held.st_ino == named.st_ino && held.st_nlink > 0;
  }

  std::filesystem::path path_;
  std::optional<File> file_;
  bool busy_ = false;
};

/// Whether a name that was read from a file stays inside the folder that it counts from.
inline bool is_inner_name(const std::filesystem::path& name) {
  return name.has_filename() && name.is_relative() &&
         name.string().find('\n') == std::string::npos &&
         std::find(name.begin(), name.end(), "..") == name.end();
}

/// The changes that turn one result into the next. No file system makes them in one step, so they
/// are first written down in a journal. A run that is killed before the journal is whole leaves the
/// old result; after that, the next run or load in the folder finishes the new one. Old and new
/// files never stand side by side, and the last one named is there only with all the others.
struct Replacement {
  struct Change {
    std::filesystem::path name;   ///< relative to the folder
    std::filesystem::path draft;  ///< likewise; empty if the file is only to go
  };
  std::vector<Change> changes;

  static std::filesystem::path journal_in(const std::filesystem::path& folder) {
    return folder / ".dnmf-publishing";
  }

  /// Writes the journal, with a name and a draft on each pair of lines, and then "end". Throws,
  /// with nothing changed, if it can't or if a draft has gone.
  void commit(const std::filesystem::path& folder) const {
    wait_for_others(folder);
    std::string lines;
    for (const auto& [name, draft] : changes) {
      if (!draft.empty() && !exists(folder / draft)) {
        fail("the draft of ", (folder / name).string(),
             " has gone: is another run using the folder?");
      }
      lines += name.string() + '\n' + draft.string() + '\n';
    }
    lines += "end\n";
    const File journal = File::join(journal_in(folder), {}, O_CREAT | O_EXCL);
    try {
      journal.write(0, lines.data(), std::ssize(lines));
      journal.sync();
    } catch (const Error&) {
      ::unlink(journal.path().c_str());
      throw;
    }
    sync_folder(folder);
  }

  /// Makes the changes of a journal, or what is left of them, and removes it.
  void apply(const std::filesystem::path& folder) const {
    const auto is_waiting = [&](const Change& change) { return exists(folder / change.draft); };
    for (auto change = changes.rbegin(); change != changes.rend(); ++change) {
      if (change->draft.empty() || is_waiting(*change)) remove(folder / change->name);
    }
    for (const Change& change : changes) {
      const std::filesystem::path path = folder / change.name;
      if (!change.draft.empty() && is_waiting(change)) rename_file(folder / change.draft, path);
      if (!change.name.has_parent_path()) continue;
      if (::rmdir(path.parent_path().c_str()) != 0) sync_folder(path.parent_path());
    }
    sync_folder(folder);
    remove(journal_in(folder));
  }

  /// Finishes the work of a run that was killed as it published. The caller holds the FolderLock.
  static void finish(const std::filesystem::path& folder) {
    wait_for_others(folder);
    std::ifstream journal{journal_in(folder)};
    if (!journal) return;
    Replacement found;
    std::string name, draft;
    while (std::getline(journal, name) && std::getline(journal, draft)) {
      if (!is_inner_name(name) || !(draft.empty() || is_inner_name(draft))) break;
      found.changes.push_back({name, draft});
    }
    if (name != "end" || !journal.eof()) found = {};
    journal.close();
    found.apply(folder);
  }

 private:
  /// Where locks don't work, a journal may be that of a live run, which needs only a moment.
  static void wait_for_others(const std::filesystem::path& folder) {
    using namespace std::chrono_literals;
    for (int turn = 0; turn < 100; ++turn) {
      std::error_code gone;
      const auto written = last_write_time(journal_in(folder), gone);
      if (gone || std::filesystem::file_time_type::clock::now() - written > 2s) return;
      std::this_thread::sleep_for(20ms);
    }
  }
};

}  // namespace dnmf::detail
