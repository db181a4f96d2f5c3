// The threads of the CPU backend, with the scratch memory that each keeps between calls.
#pragma once

#include <dnmf/core/step.hpp>
#include <dnmf/core/storage.hpp>
#include <dnmf/core/threads.hpp>
#include <dnmf/cpu/kernels/simd.hpp>

#include <vector>

namespace dnmf::detail {

/// Memory that grows to the largest request and then stays. It holds zeros or earlier values.
class Scratch {
 public:
  template <Plain T>
  T* take(Index count) {
    const Index bytes = count * size_of<T> + Storage::alignment;  // a vector may overhang
    if (bytes > storage_.bytes()) storage_ = Storage{bytes};
    return storage_.as<T>();
  }

  template <Scalar T>
  DenseView<T> matrix(Shape shape, Index stride) {
    return {take<T>(shape.rows * stride), shape.rows, shape.cols, stride};
  }

 private:
  Storage storage_;
};

/// Zeroes contiguous rows, with their padding.
template <Scalar T>
void clear_rows(DenseView<T> rows) {
  std::fill_n(rows.data, rows.rows * rows.row_stride, T{0});
}

struct alignas(128) Worker {
  int number = 0;
  Isa isa = Isa::portable;
  Scratch entries;    ///< a strip of A, packed or widened; or of x, transposed
  Scratch edge;       ///< the last tile of A, with room behind it; or a tile, widened
  Scratch turning;    ///< a column-major tile, widened before it is packed
  Scratch estimates;  ///< x·yᵀ for a tile, then its coefficients
  Scratch weights;    ///< those of a tile's entries, packed
  Scratch outer;      ///< the outer products of some rows of a factor
  Scratch product;    ///< p for a strip
  Scratch sums;       ///< a product, transposed; a copy of a strip of x; or a part of q
  Scratch step;       ///< for a rule's step
  Scratch before;     ///< some rows as they were before that step
  Scratch summary;    ///< this thread's part of one; or a stage of q
};

/// A sum to which threads add; read in the order of the threads, so the bits never vary.
class CpuTally {
 public:
  explicit CpuTally(int threads) : parts_(threads) {}
  void add(const Worker& worker, double term) { parts_[worker.number].sum += term; }
  double take() {
    double total = 0;
    for (Part& part : parts_) total += std::exchange(part.sum, 0);
    return total;
  }

 private:
  struct alignas(128) Part {
    double sum = 0;
  };
  std::vector<Part> parts_;
};

class Workers {
 public:
  Workers(int threads, Isa isa) : workers_(threads) {
    for (int number = 0; number < threads; ++number) {
      workers_[number].number = number;
      workers_[number].isa = isa;
    }
  }

  int size() const { return static_cast<int>(workers_.size()); }
  Worker& operator[](int number) { return workers_[number]; }

  /// How many threads are worth waking for this many multiply-adds.
  int worth(double work) const {
    return static_cast<int>(std::clamp<double>(work / 16384, 1, size()));
  }

  /// Calls work(worker) on the first `count` threads, with subnormals flushed.
  void each(int count, FunctionRef<void(Worker&)> work) {
    on_threads(count, [&](int number) {
      const FlushSubnormals flush;
      work(workers_[number]);
    });
  }

  /// Gives `count` threads even parts of some rows, in pieces of at most `step`.
  void share(int count, Index rows, Index step, FunctionRef<void(Worker&, Range)> work) {
    each(count, [&](Worker& worker) {
      for_each_piece(even_part(rows, count, worker.number), step,
                     [&](Range piece) { work(worker, piece); });
    });
  }

 private:
  std::vector<Worker> workers_;
};

}  // namespace dnmf::detail
