// A small 2-D simulation that learns its modes as it runs. Three sources flare and fade, and what
// they give off spreads and decays. The processes share the field as a grid of blocks with ghost
// cells. Halfway it checkpoints, and goes on with one process fewer.
#include <dnmf/comm/mpi.hpp>
#include <dnmf/runtime.hpp>

#include <array>
#include <cmath>
#include <iostream>
#include <vector>

namespace {

constexpr int side = 36;  // of the whole field, in cells
constexpr int sources = 3;
constexpr int snapshots = 80;

/// One process's block of the field, with a border of ghost cells.
class Field {
 public:
  explicit Field(MPI_Comm processes) {
    int size = 0, rank = 0;
    std::array<int, 2> parts{}, place{}, periodic{1, 1};
    MPI_Comm_size(processes, &size);
    MPI_Dims_create(size, 2, parts.data());
    MPI_Cart_create(processes, 2, parts.data(), periodic.data(), 0, &grid_);
    MPI_Comm_rank(grid_, &rank);
    MPI_Cart_coords(grid_, rank, 2, place.data());
    top_ = side * place[0] / parts[0], rows_ = side * (place[0] + 1) / parts[0] - top_;
    left_ = side * place[1] / parts[1], cols_ = side * (place[1] + 1) / parts[1] - left_;
    values_.resize((rows_ + 2) * (cols_ + 2));
  }
  ~Field() { MPI_Comm_free(&grid_); }
  Field(const Field&) = delete;
  Field& operator=(const Field&) = delete;

  /// Something of each of this process's own cells. Ghosts are another's, so they are left out.
  template <std::invocable<int, int> Of>
  auto of_cells(const Of& of) const {
    std::vector<decltype(of(0, 0))> all(rows_ * cols_);
    for (int n = 0; n < rows_ * cols_; ++n) all[n] = of(n / cols_, n % cols_);
    return all;
  }
  std::vector<int> global_numbers() const {
    return of_cells([&](int i, int j) { return (top_ + i) * side + left_ + j; });
  }
  std::vector<float> snapshot() const {
    return of_cells([&](int i, int j) { return values_[at(i, j)]; });
  }

  void step(int time) {
    exchange_ghosts();
    const std::vector<float> next = of_cells([&](int i, int j) {
      const float around = values_[at(i - 1, j)] + values_[at(i + 1, j)] + values_[at(i, j - 1)] +
                           values_[at(i, j + 1)];
      return 0.1F * values_[at(i, j)] + 0.15F * around + emitted(top_ + i, left_ + j, time);
    });
    for (int n = 0; n < rows_ * cols_; ++n) values_[at(n / cols_, n % cols_)] = next[n];
  }

 private:
  int at(int i, int j) const { return (i + 1) * (cols_ + 2) + j + 1; }

  static float emitted(int y, int x, int time) {
    double sum = 0;
    for (int source = 1; source <= sources; ++source) {
      const double distance = std::hypot(y - 9 * source, x - 9 * (source % sources + 1));
      sum += std::exp(-distance * distance / 20) * (1 + std::sin(0.05 * source * time));
    }
    return static_cast<float>(sum);
  }

  void exchange_ghosts() {
    MPI_Datatype column = MPI_DATATYPE_NULL;
    MPI_Type_vector(rows_, 1, cols_ + 2, MPI_FLOAT, &column);
    MPI_Type_commit(&column);
    const auto shift = [&](int axis, int by, int from, int to) {
      int sender = 0, receiver = 0;
      MPI_Cart_shift(grid_, axis, by, &sender, &receiver);
      const auto [count, type] = axis == 0 ? std::pair{cols_, MPI_FLOAT} : std::pair{1, column};
      MPI_Sendrecv(&values_[from], count, type, receiver, 0, &values_[to], count, type, sender, 0,
                   grid_, MPI_STATUS_IGNORE);
    };
    shift(0, 1, at(rows_ - 1, 0), at(-1, 0));
    shift(0, -1, at(0, 0), at(rows_, 0));
    shift(1, 1, at(0, cols_ - 1), at(0, -1));
    shift(1, -1, at(0, 0), at(0, cols_));
    MPI_Type_free(&column);
  }

  MPI_Comm grid_ = MPI_COMM_NULL;
  int top_ = 0, left_ = 0, rows_ = 0, cols_ = 0;
  std::vector<float> values_;
};

/// Goes on from the folder's checkpoint, if it has one, until there are so many snapshots. It
/// returns the relative error of the last.
double run(MPI_Comm processes, const std::filesystem::path& folder, int until) {
  Field field{processes};
  const dnmf::Context context{dnmf::MpiCommunicator{processes}};
  dnmf::Online modes{
      context, dnmf::RowIds{field.global_numbers()}, {{"rank", sources}, {"forget", 0.99}}};
  modes.resume(folder);

  std::vector<float> coefficients(sources);
  for (int number = 0, time = 0; number < until; ++number) {
    for (int step = 0; step < 5; ++step) field.step(time++);
    // A real simulation would read its own checkpoint, where this one does the steps again.
    if (number >= modes.lines()) modes.add(field.snapshot(), coefficients);
  }
  modes.checkpoint(folder);
  if (context.comm.rank() == 0) {
    std::cout << modes.lines() << " snapshots; the last, on " << context.comm.size()
              << " processes, has a relative error of " << modes.relative_error() << '\n';
  }
  return modes.relative_error();
}

}  // namespace

int main(int count, char** words) {
  int granted = 0, rank = 0, size = 0;
  MPI_Init_thread(&count, &words, MPI_THREAD_FUNNELED, &granted);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const std::filesystem::path folder = "in-situ-checkpoint";

  run(MPI_COMM_WORLD, folder, snapshots / 2);
  MPI_Comm fewer = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank < std::max(size - 1, 1) ? 0 : MPI_UNDEFINED, rank, &fewer);
  bool good = true;
  if (fewer != MPI_COMM_NULL) {
    good = run(fewer, folder, snapshots) < 0.02;
    MPI_Comm_free(&fewer);
  }
  if (rank == 0 && std::filesystem::remove(folder / "online.dnmf")) std::filesystem::remove(folder);
  MPI_Finalize();
  return good ? 0 : 1;
}
