// Steps a fit, and refits it.
#pragma once

#include <dnmf/runtime/verbs/fit_task.hpp>
#include <dnmf/runtime/verbs/session.hpp>

namespace dnmf {
namespace detail {

/// A fit of one precision, with the matrix that it reads.
template <Scalar T>
struct OpenFitting {
  Loaded<T> loaded;
  std::unique_ptr<Fitting<T>> fitting;
};

class SessionState {
 public:
  SessionState(const Dataset& dataset, const Settings& settings)
      : data(dataset), task(fit_task(dataset.state(), settings)), threads(omp_get_max_threads()) {
    check_task(data.state(), task);
    is_double(settings) ? open<double>() : open<float>();
  }

  /// Calls use(OpenFitting<T>&), on the session's threads.
  template <std::invocable<OpenFitting<float>&> Use>
  auto with_fitting(const Use& use) {
    if (auto* singles = std::get_if<OpenFitting<float>>(&open_)) return with_threads(use, *singles);
    if (auto* doubles = std::get_if<OpenFitting<double>>(&open_))
      return with_threads(use, *doubles);
    refuse("the session's last refit failed, and it has no factors left");
  }

  template <Scalar T>
  void refit(OpenFitting<T>& fit) {
    seconds = 0;
    if (fit.loaded.is_borrowed) {
      data.state().input.refresh();
      return fit.fitting->refit();
    }
    // The solver reads a copy, so that is made again, and a new fit starts from the old factors.
    const Index rank = task.options.rank;
    const auto present = [&](Axis axis) {
      const AnyMatrix<T>& a = fit.loaded.matrix.a;
      const Layout layout = factor_layout(a.layout(), axis, rank);
      const DenseBlock<T> block{layout.block(a.comm().rank()).shape(), axis};
      const DenseView<T> view = block.mutable_view();
      fit.fitting->copy_factor(axis, axis == Axis::rows ? view : view.transposed());
      return DenseMatrix<T>{a.comm(), layout, block};
    };
    task.options.start_w = present(Axis::rows);
    task.options.start_h = present(Axis::cols);
    // H is of the columns that were chosen then, so that choice stays.
    if (const Alignment& first = fit.loaded.alignment; !first.input.cols.is_all()) {
      task.given.h.reset();
      task.given.model = ModelColumns{first.preparation, data.labels(Axis::cols)};
    }
    task.options.start = Start::random;
    task.options.restarts = 1;
    task.options.checkpoints.resume = false;
    open_ = {};
    data.forget_entries();
    open<T>();
  }

  template <Scalar T>
  void copy_factor(Axis axis, DenseView<T> tall) {
    with_fitting([&]<Scalar Held>(OpenFitting<Held>& fit) {
      const AnyMatrix<Held>& a = fit.loaded.matrix.a;
      const Shape needed{block_of(a).along(axis).size(), task.options.rank};
      together(a.comm(), [&] {
        const char* name = axis == Axis::rows ? "W" : "H";
        const auto upright = [&](Shape shape) {
          return axis == Axis::rows ? shape : shape.transposed();
        };
        if (!std::same_as<T, Held>) refuse(name, " is float", 8 * sizeof(Held), " in this session");
        if (numbering && numbering->axis() == axis &&
            a.shape().along(axis) != data.shape().along(axis)) {
          refuse("preparing has dropped some numbered ", line_name(axis), "s, so this process's ",
                 "own part of ", name, " has gaps: take ", name, " from the session's model");
        }
        if (tall.shape() == needed) return;
        refuse("this process's part of ", name, " is ", upright(needed), ", not ",
               upright(tall.shape()));
      });
      if constexpr (std::same_as<T, Held>) {
        if (!numbering || numbering->axis() != axis) return fit.fitting->copy_factor(axis, tall);
        const DenseBlock<T> ordered{Shape{a.block().along(axis).size(), tall.cols}};
        fit.fitting->copy_factor(axis, ordered.mutable_view());
        const bool is_w = axis == Axis::rows;
        numbering->copy_own(is_w ? ordered.view() : ordered.view().transposed(),
                            is_w ? tall : tall.transposed());
      }
    });
  }

  template <Scalar T>
  Block block_of(const AnyMatrix<T>& a) const {
    if (!numbering) return a.block();
    const Axis axis = numbering->axis();
    return Block::oriented(axis, {0, numbering->own_lines()}, a.block().along(other(axis)));
  }

  Dataset data;
  std::optional<Numbering> numbering = data.state().input.numbering();
  FitTask task;
  int threads;
  double seconds = 0;  ///< spent in steps

 private:
  template <Scalar T>
  void open() {
    const Loaded<T> loaded =
        data.state().load<T>(task.settings, {.method = task.method,
                                             .job = job_of(task.options, task.settings),
                                             .given = task.given,
                                             .follows_changes = true});
    const Options options = aligned_options(data.state(), task, loaded.alignment);
    begin_stage(data.context(), RunStatus::Stage::solving);
    Job job = job_of(options, task.settings);
    if (task.options.start_w) job.least_start = slight_lift;  // as any refit does
    open_ = OpenFitting<T>{loaded, loaded.backend->open(loaded.matrix, task.method, job)};
  }

  template <Scalar T, std::invocable<OpenFitting<T>&> Use>
  auto with_threads(const Use& use, OpenFitting<T>& fit) {
    const ThreadScope scope{data.context(), threads};
    return use(fit);
  }

  std::variant<std::monostate, OpenFitting<float>, OpenFitting<double>> open_;
};

}  // namespace detail

DNMF_INLINE Session::Session(const Dataset& data, const Settings& given) {
  const Settings settings = data.state().settings_for("fit", given);
  const detail::ThreadScope threads{data.context(), settings};
  state_ = std::make_shared<detail::SessionState>(data, settings);
}

DNMF_INLINE bool Session::step(Index iterations) {
  if (iterations < 0) detail::refuse("a step has 0 iterations or more, not ", iterations);
  const detail::Stopwatch clock;
  const bool goes_on =
      state_->with_fitting([&](auto& fit) { return fit.fitting->step(iterations); });
  state_->seconds += clock.seconds();
  return goes_on;
}

DNMF_INLINE void Session::solve() { step(state_->task.options.iterations); }

DNMF_INLINE void Session::refit() {
  state_->with_fitting([&](auto& fit) { state_->refit(fit); });
}

DNMF_INLINE void Session::checkpoint(const std::filesystem::path& folder) const {
  state_->with_fitting([&](auto& fit) { fit.fitting->checkpoint(folder); });
}

DNMF_INLINE Progress Session::progress() const {
  return state_->with_fitting([](auto& fit) { return fit.fitting->progress(); });
}

DNMF_INLINE Block Session::block() const {
  return state_->with_fitting([&](auto& fit) { return state_->block_of(fit.loaded.matrix.a); });
}

template <Scalar T>
void Session::copy_w(DenseView<T> to) const {
  state_->copy_factor(Axis::rows, to);
}

template <Scalar T>
void Session::copy_h(DenseView<T> to) const {
  state_->copy_factor(Axis::cols, to.transposed());
}

#ifdef DNMF_PRECOMPILED
template void Session::copy_w(DenseView<float>) const;
template void Session::copy_w(DenseView<double>) const;
template void Session::copy_h(DenseView<float>) const;
template void Session::copy_h(DenseView<double>) const;
#endif

DNMF_INLINE Model Session::model() const {
  return state_->with_fitting([&](auto& fit) {
    return detail::fitted_model(state_->data.state(), state_->task, fit.loaded,
                                fit.fitting->results().front(), state_->seconds);
  });
}

}  // namespace dnmf
