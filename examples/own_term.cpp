// A penalty of one's own. It is plain host code that sees a few sums of a factor, and so works with
// every rule, in a session and in a search, in any layout and on either backend.
#include <dnmf/comm/mpi.hpp>
#include <dnmf/dnmf.hpp>

#include <iostream>
#include <vector>

namespace {

using dnmf::Index;

/// The sum of the products of all pairs of components, which is least where they don't overlap.
struct Overlap {
  double weight = 0;

  double value(const dnmf::FactorSums& sums) const {
    double total = 0;
    for (Index j = 0; j < sums.rank(); ++j) {
      for (Index l = 0; l < j; ++l) total += sums.gram(j, l);
    }
    return weight * total;
  }

  void add_bound(const dnmf::FactorSums& sums, dnmf::TermBound bound) const {
    for (Index j = 0; j < sums.rank(); ++j) {
      for (Index l = 0; l < sums.rank(); ++l) bound.curvature(j, l) += j == l ? 0 : weight;
    }
  }

  std::string name() const { return "overlap " + std::to_string(weight); }
};

/// How many columns have a part in both components.
Index shared_columns(const dnmf::Factorization<double>& fit) {
  const auto whole = dnmf::gather(fit.h);
  const auto h = whole.local().view();
  Index count = 0;
  for (Index j = 0; j < h.cols; ++j) count += h(0, j) > 0 && h(1, j) > 0 ? 1 : 0;
  return count;
}

bool run(const dnmf::MpiCommunicator& comm) {
  const Index rows = 40;
  const Index cols = 30;
  std::vector<double> values;
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < cols; ++j) values.push_back(i % 2 == j % 2 ? 4 + j % 3 : 1 + j % 5 / 4.0);
  }
  const auto a = dnmf::wrap(comm, dnmf::DenseView{values.data(), rows, cols});
  const auto plain = dnmf::factorize(a, dnmf::AutoRule{}, {.rank = 2});
  const auto apart = dnmf::factorize(a, dnmf::AutoRule{}, {.rank = 2, .terms_h = {Overlap{0.9}}});

  const Index before = shared_columns(plain), after = shared_columns(apart);
  if (comm.rank() == 0) std::cout << "shared columns: " << before << ", and then " << after << '\n';
  return before > 0 && after == 0;
}

}  // namespace

int main(int count, char** words) {
  int granted = 0;
  MPI_Init_thread(&count, &words, MPI_THREAD_FUNNELED, &granted);
  const bool good = run(dnmf::MpiCommunicator{MPI_COMM_WORLD});
  MPI_Finalize();
  return good ? 0 : 1;
}
