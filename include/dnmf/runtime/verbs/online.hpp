// A fit of a matrix that arrives a piece at a time.
#pragma once

#include <dnmf/runtime/context.hpp>
#include <dnmf/runtime/settings/settings.hpp>

namespace dnmf {
namespace detail {
class OnlineCall;
}

/// It keeps the modes, in memory that doesn't grow, and gives each piece its coefficients. Pieces
/// are new columns, such as snapshots, and the modes are W. With the setting `new` as `rows` they
/// are new rows, and the modes are H. It takes the settings of the verb `online`.
///
/// Every member is collective unless it says otherwise, and throws as `fit` does. A piece that is
/// refused leaves the fit as it was.
class Online {
 public:
  /// Where a part of a factor goes. It may have either precision, and any strides.
  using Destination = std::variant<DenseView<float>, DenseView<double>>;

  /// `size` is how many rows this process has of each new column, or the length of each new row.
  Online(const Context& context, Index size, const Settings& settings);
  /// For new columns whose rows have these global numbers, so that a checkpoint suits any other
  /// decomposition.
  Online(const Context& context, const RowIds& rows, const Settings& settings);

  /// Learns from this process's part of a piece, dense or sparse. The coefficients are k rows for
  /// new columns, the same on every process; or k columns for this process's new rows.
  void add(const LabelledMatrix& piece, const std::optional<Destination>& coefficients = {});

  /// The same for one column or row, and its k coefficients.
  template <std::ranges::contiguous_range Line, std::ranges::contiguous_range Coefficients>
  void add(const Line& line, Coefficients&& coefficients) {
    add(as_line(line), as_line(coefficients));
  }
  template <std::ranges::contiguous_range Line>
  void add(const Line& line) {
    add(as_line(line));
  }

  /// Writes this process's rows of W, or all of H. Modes that nothing has needed yet are zero.
  void copy_modes(const Destination& to) const;

  /// What each piece adds. Not collective.
  Axis adds() const;
  /// How many columns, or rows, have been added. Not collective.
  Index lines() const;
  /// That of the latest piece. Not collective.
  double relative_error() const;

  /// Writes all that is needed to go on, on any number of processes, to `online.dnmf` in a folder.
  void checkpoint(const std::filesystem::path& folder) const;
  /// Goes on from a folder's checkpoint. It returns false, and changes nothing, if there is none.
  bool resume(const std::filesystem::path& folder);

 private:
  template <std::ranges::contiguous_range Values>
  auto as_line(Values& values) const {
    const DenseView row{std::data(values), 1, std::ssize(values)};
    return adds() == Axis::rows ? row : row.transposed();
  }

  std::shared_ptr<detail::OnlineCall> state_;
};

}  // namespace dnmf
