// The dnmf command: a door onto the run-time layer. It adds flags, a progress bar, signals and exit
// statuses.
#include "flags.hpp"
#include "launch.hpp"
#include "progress.hpp"
#include "signals.hpp"

#include <iostream>

namespace cli {
namespace {

/// Shows a run on the terminal, and passes on the signals that ask it to stop.
class Terminal {
 public:
  explicit Terminal(bool shows_progress) : shows_progress_(shows_progress) {}

  void say(const dnmf::Message& message) {
    using enum dnmf::Message::Kind;
    bar_.reset();
    const std::string line = with_flags(message.text) + '\n';
    if (message.kind == answer) std::cout << line << std::flush;
    if (message.kind == note) std::cerr << line;
    if (message.kind == warning) std::cerr << "dnmf: warning: " + line;
  }

  /// False once the run should stop.
  bool follow(const dnmf::RunStatus& status) {
    if (status.stage == dnmf::RunStatus::Stage::solving) catch_stop_signals();
    if (status.text.empty()) {
      bar_.reset();
    } else if (shows_progress_) {
      (bar_ ? *bar_ : bar_.emplace()).show(status.fraction, status.text);
    }
    return !is_stop_requested();
  }

 private:
  bool shows_progress_;
  std::optional<ProgressBar> bar_;
};

/// Empty in a build without CUDA.
std::filesystem::path cuda_module() {
#ifdef DNMF_CUDA_MODULE  // from the command's folder
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path() / DNMF_CUDA_MODULE;
#else
  return {};
#endif
}

Status run(const dnmf::AnyCommunicator& comm, int count, char** words) {
  const bool speaks = comm.rank() == 0;
  try {
    const Request request = parse(count, words);
    if (speaks) std::cout << request.text << std::flush;
    if (request.verb.empty()) return done;
    Terminal terminal{speaks && !request.quiet};
    // These verbs have nothing to save, and must only remove their draft before a signal ends them.
    const bool only_writes = request.verb == "convert" || request.verb == "generate" ||
                             request.verb == "predict" || request.verb == "recommend";
    if (only_writes) catch_stop_signals();
    const dnmf::Context context{
        .comm = comm,
        .message = [&](const dnmf::Message& message) { terminal.say(message); },
        .progress = [&](const dnmf::RunStatus& status) { return terminal.follow(status); },
        .interrupted = only_writes ? is_stop_requested : nullptr,
        .quiet = request.quiet,
        .command = {words, words + count},
        .cuda_module = cuda_module()};
    dnmf::run(request.verb, context, request.settings);
    // What a run with an output prints is only a summary of it.
    if (std::cout || request.settings.has("output")) return done;
    std::cerr << "dnmf: can't write the answer to standard output\n";
    return failed;
  } catch (const dnmf::Error& error) {
    if (speaks) std::cerr << "dnmf: " + with_flags(error.what()) + '\n';
    if (error.kind() == dnmf::Error::Kind::interrupted) end_as_signalled();
    return error.kind() == dnmf::Error::Kind::input ? misused : failed;
  }
}

}  // namespace
}  // namespace cli

int main(int count, char** words) {
  return cli::launch(count, words, [&](const dnmf::AnyCommunicator& comm) {
    return cli::run(comm, count, words);
  });
}
