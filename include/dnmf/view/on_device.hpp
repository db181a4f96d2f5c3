// A view of a matrix that lies in a GPU's memory, made there a step at a time.
#pragma once

#include <dnmf/view/survey.hpp>
#include <dnmf/view/view_source.hpp>

namespace dnmf::detail {

/// Whether a GPU could make the view, were there room and no step that only the host takes.
template <Scalar T>
bool suits_device(const ViewRecipe<T>& view, const DeviceRoom& gpu) {
  return gpu.scanners != nullptr && device_source(view.input) && !view.block().empty() &&
         !view.mask && view.rows.rises() && view.cols.rises();
}

/// Not collective. This process's block of a view, on the GPU that holds its input. It is null if
/// the host has to make it, which includes naming an entry that a check refuses.
template <Scalar T>
std::shared_ptr<BatchSource<T>> made_on_device(const ViewRecipe<T>& view, const DeviceRoom& gpu) {
  if (!suits_device(view, gpu) || gpu.bytes == 0) return nullptr;
  const Block mine = view.block();
  const ByAxis<ChosenLines> all{ChosenLines::all(mine.rows.size()),
                                ChosenLines::all(mine.cols.size())};
  ByAxis<ChosenLines> chosen = all;
  for (const Axis axis : both_axes) {
    const Index first = view.input.block().along(axis).begin;
    for (Index& place : chosen[axis].places) {
      place = view.picks(axis)[mine.along(axis).begin + place] - first;
    }
  }
  // Picks and scales wait for the next copy, which applies them all.
  std::shared_ptr<BatchSource<T>> made;
  bool is_waiting = !view.keeps_entries();
  const auto scanner = [&] {
    return gpu.scanners->of<T>(made ? *made : *BlockReader<T>{view.input}.streamed());
  };
  const auto copy = [&](EntryChange change) {
    auto next = scanner()->copy(std::exchange(chosen, all), mine, gpu.bytes, change);
    is_waiting = false;
    return (made = std::move(next)) != nullptr;
  };
  const auto take = [&]<std::convertible_to<ViewStep> Kind>(const Kind& step) {
    if constexpr (std::same_as<Kind, CheckEntries>) {
      Survey totals;
      const SurveyRules rules{.allows_nan = step.allows_nan,
                              .allows_negative = step.allows_negative};
      return (!is_waiting || copy(EntryChange::none)) &&
             scanner()->survey(rules, gpu.bytes, totals);
    } else if constexpr (std::same_as<Kind, ScaleLines>) {
      for (Index n = 0; double& scale : chosen[step.axis].scales) scale *= step.factors[n++];
      return is_waiting = true;
    } else {
      return (std::same_as<Kind, ClipEntries> && copy(EntryChange::clip)) ||
             (std::same_as<Kind, LogEntries> && copy(EntryChange::log1p)) ||
             (std::same_as<Kind, RootEntries> && copy(EntryChange::root));
    }
  };
  for (const ViewStep& step : view.steps) {
    if (!std::visit(take, step)) return nullptr;
  }
  return (made && !is_waiting) || copy(EntryChange::none) ? made : nullptr;
}

/// The sums of some terms over the lines of a block on a GPU. Not collective.
template <Scalar T>
class DeviceSums {
 public:
  DeviceSums(const AnyMatrix<T>& a, const DeviceRoom& gpu)
      : a_(a), scanner_(gpu.scanners->of<T>(*BlockReader<T>{a_}.streamed())), room_(gpu.bytes) {}

  std::vector<double> operator()(Axis axis, const EntryTerm<T>& term) const {
    std::vector<double> sums(a_.block().along(axis).size());
    // Making the block took more of this room for each line than these sums do.
    if (!scanner_->sum_lines(axis, term, room_, sums.data())) fail("the GPU has no room for sums");
    return sums;
  }

 private:
  AnyMatrix<T> a_;
  std::unique_ptr<DeviceScanner<T>> scanner_;
  Index room_;
};

}  // namespace dnmf::detail
