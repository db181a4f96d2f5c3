// What is done to a block outside the loop, where the block lies in a GPU's memory. The arithmetic
// for an entry is the host's own; the GPU backend only walks the entries.
#pragma once

#include <dnmf/batch/plan.hpp>
#include <dnmf/core/by_axis.hpp>
#include <dnmf/core/filter.hpp>
#include <dnmf/matrix/block_reader.hpp>

namespace dnmf::detail {

struct Survey;
struct SurveyRules;

/// For an entry a with the estimate e, a misfit that ranks lines as the loss would, with no
/// logarithm: (a − e)² near β = 2, that over a + e near β = 1, and over its square near β = 0.
template <Scalar T>
class Misfit {
 public:
  Misfit() = default;
  /// `power` is that of a + e, and `scale` keeps the squares in range. With `less_zeros`, what a
  /// zero there would have had is taken off.
  Misfit(int power, double scale, bool less_zeros)
      : scale_(scale), first_(power > 0), second_(power > 1), zeros_(less_zeros) {}

  [[gnu::always_inline]] DNMF_HOST_DEVICE T operator()(T entry, T estimate) const {
    const T e = scale_ * estimate, a = entry >= 0 ? scale_ * entry : e, size = a + e + T{1e-18F};
    const T below = (first_ * size + (1 - first_)) * (second_ * size + (1 - second_));
    return (a - e) * (a - e) / below - zeros_ * e * (first_ + (1 - first_) * e);
  }

 private:
  T scale_ = 1;
  // These are 0 or 1, so that a loop over entries has no branch.
  T first_ = 0;
  T second_ = 0;
  T zeros_ = 0;
};

/// What each stored entry a, whose estimate is e, adds to the sum of its line. One that is NaN adds
/// nothing of its own.
template <Scalar T>
struct EntryTerm {
  enum class Kind {
    power,          ///< (a·its row's scale − its column's origin) to the power 0, 1 or 2
    stored,         ///< 1, even for NaN
    nonzero,        ///< 1 if it is not 0
    product,        ///< a times its row of the one factor that is given, with a sum for each column
    misfit,         ///< but nothing if the hold-out hides it
    squared_error,  ///< (a − e)², less e² with `less_zeros`; only where an active hold-out hides it
    unexplained     ///< 1 if it is above 0, and no component is in both its row and its column
  };

  Kind kind = Kind::power;
  ByAxis<DenseView<const T>> factors{};  ///< tall and padded, for the block's own lines
  Misfit<T> misfit{};
  Holdout holdout{};
  int power = 1;
  const double* row_scales = nullptr;
  const double* column_origins = nullptr;
  bool less_zeros = false;
  const BatchSource<T>* weights = nullptr;  ///< see `weigh`

  /// How many sums each line has.
  Index sums() const {
    return kind == Kind::product ? std::max(factors.rows.cols, factors.cols.cols) : 1;
  }
};

/// What a copy does to each entry, after scaling it.
enum class EntryChange { none, clip, log1p, root };

/// Some rows or columns of a block, and what to multiply each by.
struct ChosenLines {
  std::vector<Index> places;  ///< within the block, rising
  std::vector<double> scales;

  static ChosenLines all(Index count) {
    ChosenLines chosen{std::vector<Index>(count), std::vector<double>(count, 1)};
    std::iota(chosen.places.begin(), chosen.places.end(), 0);
    return chosen;
  }
};

/// No member is collective. One that takes `room` allocates at most so many bytes on the device,
/// or gives up, and the caller then does the work on the host.
template <Scalar T>
class DeviceScanner {
 public:
  virtual ~DeviceScanner() = default;

  /// It returns false if the rules forbid an entry.
  virtual bool survey(const SurveyRules& rules, Index room, Survey& found) = 0;
  /// `sums` has a place for each of the block's lines along the axis, for one sum after another.
  virtual bool sum_lines(Axis axis, const EntryTerm<T>& term, Index room, double* sums) = 0;
  /// A block on the device that has the chosen lines, and is the part `where` of its own matrix.
  virtual std::shared_ptr<BatchSource<T>> copy(const ByAxis<ChosenLines>& chosen, Block where,
                                               Index room,
                                               EntryChange change = EntryChange::none) = 0;
};

struct DeviceScanners {
  template <Scalar T>
  using Open = std::unique_ptr<DeviceScanner<T>> (*)(const BatchSource<T>&);

  std::tuple<Open<float>, Open<double>> open;

  /// The source must be on a GPU.
  template <Scalar T>
  std::unique_ptr<DeviceScanner<T>> of(const BatchSource<T>& source) const {
    return std::get<Open<T>>(open)(source);
  }
};

/// A GPU's scanners, or null, and the bytes that each of their calls may take.
struct DeviceRoom {
  const DeviceScanners* scanners = nullptr;
  Index bytes = 0;
};

/// A source whose entries lie in a GPU's memory.
struct OnKnownDevice : OnDevice {
  virtual ~OnKnownDevice() = default;
  /// Makes that GPU the calling thread's device while the result lives.
  virtual std::shared_ptr<void> make_current() const = 0;
};

template <Scalar T>
const OnKnownDevice* device_source(const AnyMatrix<T>& a) {
  const auto* block = std::get_if<StreamedBlock<T>>(&a.local());
  return block && !a.block().empty() ? dynamic_cast<const OnKnownDevice*>(&block->source())
                                     : nullptr;
}

/// A lone process computes on its current device, which should be the one that holds its matrix.
template <Scalar T>
std::shared_ptr<void> make_device_current(const AnyMatrix<T>& a) {
  const OnKnownDevice* const source = a.comm().size() == 1 ? device_source(a) : nullptr;
  return source ? source->make_current() : nullptr;
}

/// Null unless both this process's block and the backend are on a GPU. A scanner keeps numbers for
/// each line in the host's memory, so it is null too where a plan has no room for the factors
/// there.
template <Scalar T>
std::unique_ptr<DeviceScanner<T>> scanner_of(const AnyMatrix<T>& a, const Resources& resources,
                                             const Plan& plan) {
  if (resources.scanners == nullptr || plan.x_spilled || plan.y_spilled || !device_source(a)) {
    return nullptr;
  }
  return resources.scanners->of<T>(*BlockReader<T>{a}.streamed());
}

/// Has a term multiplied by the weights of A's entries, if there are any. It returns false unless
/// they are on the GPU too, and store the same entries in the same order.
template <Scalar T>
bool weigh(EntryTerm<T>& term, const AnyMatrix<T>& a, const std::optional<AnyMatrix<T>>& weights,
           bool observed_only) {
  if (!weights) return true;
  const BlockReader<T> entries{a}, own{*weights};
  term.weights = own.streamed();
  return device_source(*weights) && own.major() == entries.major() &&
         own.is_sparse() == entries.is_sparse() && (observed_only || !own.is_sparse());
}

}  // namespace dnmf::detail
