// Factorises a matrix whose rows are shared out among the processes. The README shows it.
#include <dnmf/comm/mpi.hpp>
#include <dnmf/dnmf.hpp>

int main(int count, char** words) {
  int granted = 0;
  MPI_Init_thread(&count, &words, MPI_THREAD_FUNNELED, &granted);
  const dnmf::MpiCommunicator comm{MPI_COMM_WORLD};

  // Each process brings its own rows, here mixtures of (1, 2, 0, 0) and (0, 1, 3, 1).
  const float x = comm.rank();
  const std::vector<float> mine{1, 2 + x, 3 * x, x, 0, 1, 3, 1};
  const auto a = dnmf::wrap(comm, dnmf::DenseView{mine.data(), 2, 4});
  const auto fit = dnmf::factorize(a, dnmf::Hals{}, {.rank = 2});  // fit.w and fit.h

  MPI_Finalize();
  return fit.relative_error < 1e-3 ? 0 : 1;
}
