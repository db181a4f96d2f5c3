#include "signals.hpp"

#include <atomic>
#include <csignal>

namespace cli {
namespace {

std::atomic<int> stop_signal{0};

void note_stop(int signal) {
  stop_signal = signal;
  if (signal == SIGINT) std::signal(SIGINT, SIG_DFL);  // A second Ctrl-C ends the run at once.
}

}  // namespace

void catch_stop_signals() {
  static bool caught = false;
  if (caught) return;
  caught = true;
  for (const int signal : {SIGTERM, SIGUSR1, SIGUSR2, SIGINT, SIGXCPU}) {
    std::signal(signal, note_stop);
  }
  // A run under nohup goes on when its terminal does not.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) std::signal(SIGHUP, note_stop);
}

bool is_stop_requested() { return stop_signal != 0; }

void end_as_signalled() {
  if (!is_stop_requested()) return;
  std::signal(stop_signal, SIG_DFL);
  std::raise(stop_signal);
}

void ignore_signals_of_writes() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

}  // namespace cli
