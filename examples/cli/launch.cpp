#include "launch.hpp"

#include "address_space.hpp"
#include "signals.hpp"

#include <dnmf/comm/mpi.hpp>
#include <dnmf/comm/self.hpp>

#ifdef DNMF_WITH_HDF5
#include <hdf5.h>
#endif

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string_view>

namespace cli {
namespace {

/// Empty if it is not set.
std::string variable(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// What the environment says of the launcher.
struct Launch {
  long processes = 1;  ///< at least; 0 if it doesn't say
  long rank = 0;
};

/// mpirun may run inside a step of Slurm's, so the innermost launcher is asked first.
Launch find_launch() {
  const auto number = [](const char* name) {
    return std::strtol(variable(name).c_str(), nullptr, 10);
  };
  const auto has = [](const char* name) { return !variable(name).empty(); };
  if (variable("DNMF_MPI") == "off") return {};
  if (has("OMPI_COMM_WORLD_SIZE"))
    return {number("OMPI_COMM_WORLD_SIZE"), number("OMPI_COMM_WORLD_RANK")};
  if (has("PMI_SIZE")) return {number("PMI_SIZE"), number("PMI_RANK")};
  // The steps of a batch script and of salloc's shell have the highest unsigned numbers, which
  // Slurm 26.05 writes as negative ones.
  constexpr long first_special_step = 0xfffffff0;
  const std::string step = variable("SLURM_STEP_ID");
  const bool in_step = has("SLURM_STEP_ID") &&
                       step.find_first_not_of("0123456789") == std::string::npos &&
                       number("SLURM_STEP_ID") < first_special_step;
  if (has("PMIX_RANK") || has("PMI_RANK") || has("PMI_ID") || has("PMI_FD") || has("PMI_PORT")) {
    // Where Hydra talks through a port, it gives only the rank and the processes on this node.
    const long rank = std::max({number("PMIX_RANK"), number("PMI_RANK"), number("PMI_ID")});
    const long least = std::max(rank + 1, number("MPI_LOCALNRANKS"));
    const bool by_srun = in_step && variable("PMIX_NAMESPACE").starts_with("slurm");
    if (!by_srun) return {.processes = least > 1 ? least : 0, .rank = rank};
  }
  if (!in_step) return {};
  return {number(has("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS"),
          number("SLURM_PROCID")};
}

bool only_asks_for_text(std::span<char*> words) {
  return words.size() < 2 || std::ranges::any_of(
                                 words.subspan(1),
                                 [](std::string_view word) {
                                   return word == "--version" || word == "--help" || word == "-h";
                                 });
}

/// Open MPI 4 lets each process of an mpirun start MPI once, and dies obscurely the second time. A
/// mark in mpirun's own temporary folder tells the second from the first.
bool has_started_mpi_before(const Launch& launch) {
  const std::string folder = variable("OMPI_MCA_orte_jobfam_session_dir");
  if (folder.empty()) return false;
  const std::size_t job =
      std::hash<std::string>{}(variable("OMPI_MCA_orte_hnp_uri") + variable("PMIX_NAMESPACE"));
  const std::string mark =
      folder + "/dnmf-" + std::to_string(job) + "-" + std::to_string(launch.rank);
  const int descriptor = ::open(mark.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor < 0) return errno == EEXIST;
  ::close(descriptor);
  return false;
}

/// A closed descriptor would go to the next file opened, and messages would be written into that.
/// The stand-ins are read-only, so that writing to one still fails.
void fill_closed_descriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(descriptor, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
}

Status refuse_launch(const std::string& why) {
  std::fprintf(stderr, "dnmf: %s. With DNMF_MPI=off, each process runs a job of its own\n",
               why.c_str());
  return misused;
}

std::string mpi_name() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> version{};
  int length = 0;
  MPI_Get_library_version(version.data(), &length);
  const std::string all = version.data();
  return all.substr(0, all.find_first_of(",\n"));
}

/// Processes that MPI doesn't join would each do the whole job, and write to the same place.
Status run_joined(const Launch& launch,
                  const std::function<Status(const dnmf::AnyCommunicator&)>& command) {
  const dnmf::MpiCommunicator world{MPI_COMM_WORLD};
  if (world.size() > 1 || launch.processes <= 1) return command(world);
  return refuse_launch("the launcher started " + std::to_string(launch.processes) +
                       " processes, but MPI sees only this one: use the launcher of " + mpi_name() +
                       ", which dnmf was built with, or give srun the right --mpi");
}

}  // namespace

int launch(int count, char** words,
           const std::function<Status(const dnmf::AnyCommunicator&)>& command) {
  fill_closed_descriptors();
  restore_thread_count();
  ignore_signals_of_writes();
#ifdef DNMF_WITH_HDF5
  // HDF5 1.10's clean-up at exit crashes on a file that a full disk kept it from closing.
  H5dont_atexit();
#endif
  bool uses_mpi = false;
  try {
    const Launch found = find_launch();
    if (found.processes == 1 || only_asks_for_text({words, words + count})) {
      return command(dnmf::SelfCommunicator{});
    }
    if (has_started_mpi_before(found)) {
      return refuse_launch("MPI can start only once in each mpirun: give each command its own");
    }
    int granted = 0;
    MPI_Init_thread(&count, &words, MPI_THREAD_FUNNELED, &granted);
    uses_mpi = true;
    const Status status = run_joined(found, command);
    MPI_Finalize();
    return status;
  } catch (const std::exception& error) {  // It is this process's alone, so others can't be told.
    std::fprintf(stderr, "dnmf: %s\n", error.what());
    if (uses_mpi) MPI_Abort(MPI_COMM_WORLD, failed);
    return failed;
  }
}

}  // namespace cli
