// Moves lines between an application's own decomposition and the order of their global numbers.
#pragma once

#include <dnmf/matrix/dist_matrix.hpp>

#include <map>
#include <numeric>

namespace dnmf::detail {

/// In the order of their numbers, the lines are shared evenly among the processes. No process ever
/// has more numbers than its own and those of its share. Every member is collective, but for the
/// accessors.
class Renumbering {
 public:
  /// Throws unless the processes' numbers are together 0, 1, 2 and so on, each once.
  Renumbering(AnyCommunicator comm, std::span<const Index> ids, const char* line)
      : comm_(std::move(comm)),
        own_(std::ssize(ids)),
        bounds_(even_bounds(sum_of(comm_, own_), comm_.size())) {
    together(comm_, [&] {
      for (Index i = 0; i < own_; ++i) {
        if (ids[i] < 0 || ids[i] >= bounds_.back()) {
          // Fortran's numbers count from 1, so the message gives none.
          refuse("the processes have ", bounds_.back(), " ", line, "s, and process ", comm_.rank(),
                 " gives a number that is ", ids[i] < 0 ? -ids[i] : ids[i] - bounds_.back() + 1,
                 ids[i] < 0 ? " before the first" : " past the last");
        }
        const auto owner = std::ranges::upper_bound(bounds_, ids[i]) - bounds_.begin() - 1;
        partner(static_cast<int>(owner)).own.push_back(i);
      }
    });
    learn_counts();
    for (auto& [round, with] : partners_) {
      std::vector<Index> theirs;
      theirs.reserve(with.own.size());
      for (const Index i : with.own) theirs.push_back(ids[i] - bounds_[with.rank]);
      exchange<Index>(theirs, with.ordered, with.rank);
    }
    together(comm_, [&] { check_each_comes_once(line); });
  }

  /// Of each process's share.
  const std::vector<Index>& bounds() const { return bounds_; }
  Range share() const { return {bounds_[comm_.rank()], bounds_[comm_.rank() + 1]}; }
  /// How many lines the application has on this process.
  Index own() const { return own_; }
  const AnyCommunicator& comm() const { return comm_; }

  /// Row i of `from` is the application's line i, and `to` is this process's share.
  template <Scalar T>
  void to_order(DenseView<const T> from, DenseView<T> to) const {
    move_rows(from, &Partner::own, to, &Partner::ordered);
  }
  /// The other way.
  template <Scalar T>
  void to_own(DenseView<const T> from, DenseView<T> to) const {
    move_rows(from, &Partner::ordered, to, &Partner::own);
  }

  /// The same as `to_order` for the rows of a sparse matrix. `room` gives arrays for so many
  /// entries.
  template <Scalar T>
  void to_order(SparseView<T> from, FunctionRef<SparseArrays<T>(Index)> room) const {
    std::vector<double> own_lengths(own_), lengths(share().size());
    for (Index i = 0; i < own_; ++i) own_lengths[i] = 1.0 * (from.offsets[i + 1] - from.offsets[i]);
    to_order<double>({own_lengths.data(), own_, 1}, {lengths.data(), share().size(), 1});
    const SparseArrays<T> to = together(comm_, [&] {
      return room(static_cast<Index>(std::accumulate(lengths.begin(), lengths.end(), 0.0)));
    });
    to.offsets[0] = 0;
    for (Index i = 0; i < share().size(); ++i) {
      to.offsets[i + 1] = to.offsets[i] + static_cast<Index>(lengths[i]);
    }
    move_entries(from.offsets, from.indices, to.offsets, to.indices);
    move_entries(from.offsets, from.values, to.offsets, to.values);
  }

 private:
  /// Both lists are in the order in which the lines travel.
  struct Partner {
    int rank = 0;
    std::vector<Index> own{};  ///< lines of the application that are in the partner's share
    std::vector<Index>
        ordered{};  ///< lines of this process's share that the partner's application has
  };
  using Lines = std::vector<Index> Partner::*;

  /// In the order of these keys the pairs form rounds, so that no chain of processes waits in turn.
  Partner& partner(int rank) {
    return partners_.try_emplace(rank ^ comm_.rank(), Partner{rank}).first->second;
  }

  template <Plain Value>
  void exchange(std::span<const Value> out, std::span<Value> in, int rank) const {
    if (rank == comm_.rank()) return void(std::ranges::copy(out, in.begin()));
    comm_.exchange(std::as_bytes(out), rank, std::as_writable_bytes(in), rank);
  }

  void learn_counts() {
    for (int round = 0; round < 2 * comm_.size(); ++round) {
      const int rank = round ^ comm_.rank();
      if (rank >= comm_.size()) continue;
      const Index sent = partners_.contains(round) ? std::ssize(partner(rank).own) : 0;
      Index received = 0;
      exchange<Index>({&sent, 1}, {&received, 1}, rank);
      if (received > 0) partner(rank).ordered.resize(received);
    }
  }

  void check_each_comes_once(const char* line) const {
    std::vector<bool> seen(share().size());
    for (const auto& [round, with] : partners_) {
      for (const Index i : with.ordered) {
        if (seen[i]) {
          refuse(line, " ", share().begin + i + 1,
                 " (counting from 1) is given twice: leave out ghosts and other copies");
        }
        seen[i] = true;
      }
    }
  }

  template <Scalar T>
  void move_rows(DenseView<const T> from, Lines sent, DenseView<T> to, Lines received) const {
    std::vector<T> out, in;
    // A few columns at a time bound the room that a message takes.
    const Index step = std::max<Index>(1_MiB * comm_.size() / (bounds_.back() + 1), 16);
    for_each_piece({0, from.cols}, step, [&](Range cols) {
      for (const auto& [round, with] : partners_) {
        out.clear();
        for (const Index i : with.*sent) {
          for (Index j = cols.begin; j < cols.end; ++j) out.push_back(from(i, j));
        }
        in.resize((with.*received).size() * cols.size());
        exchange<T>(out, in, with.rank);
        for (auto next = in.begin(); const Index i : with.*received) {
          for (Index j = cols.begin; j < cols.end; ++j) to(i, j) = *next++;
        }
      }
    });
  }

  template <Plain Value>
  void move_entries(const Index* starts, const Value* from, const Index* offsets, Value* to) const {
    std::vector<Value> out, in;
    for (const auto& [round, with] : partners_) {
      out.clear();
      for (const Index i : with.own) out.insert(out.end(), from + starts[i], from + starts[i + 1]);
      Index count = 0;
      for (const Index i : with.ordered) count += offsets[i + 1] - offsets[i];
      in.resize(count);
      exchange<Value>(out, in, with.rank);
      for (const Value* next = in.data(); const Index i : with.ordered) {
        std::copy_n(next, offsets[i + 1] - offsets[i], to + offsets[i]);
        next += offsets[i + 1] - offsets[i];
      }
    }
  }

  AnyCommunicator comm_;
  Index own_;
  std::vector<Index> bounds_;
  std::map<int, Partner> partners_;
};

}  // namespace dnmf::detail
