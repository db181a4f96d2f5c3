// Hearing a request to end the run.
#pragma once

namespace cli {

/// From now until the process ends, the signals with which schedulers and people end a job are
/// noted instead. So the run can save its work, or finish writing its result.
void catch_stop_signals();

bool is_stop_requested();

/// Ends the process by the signal that was noted, if there is one, so that a shell sees the cause.
void end_as_signalled();

/// Makes a closed pipe, or a limit on the size of files, a failed write and not the process's end.
void ignore_signals_of_writes();

}  // namespace cli
