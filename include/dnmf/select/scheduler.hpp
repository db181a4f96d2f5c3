// Gets a search's runs done: dealt out over processes and threads, or together on one matrix.
#pragma once

#include <dnmf/matrix/resplit.hpp>
#include <dnmf/select/progress.hpp>
#include <dnmf/select/record.hpp>
#include <dnmf/select/tuning.hpp>

namespace dnmf::detail {

/// Every member is collective, but for the accessors.
template <Scalar T>
class Scheduler {
 public:
  Scheduler(const PreparedMatrix<T>& matrix, const BoundSolver<T>& solver,
            const RunSettings<T>& settings, const Records<T>& records, SearchProgress& progress)
      : comm_(matrix.a.comm()),
        solver_(solver),
        settings_(settings),
        records_(records),
        progress_(progress),
        matrix_(matrix),
        deals_(should_deal()),
        open_(deals_ && solver.open_on_one_thread ? solver.open_on_one_thread : solver.open),
        threads_(deals_ && solver.open_on_one_thread ? solver.resources.threads : 1) {
    if (deals_) copy_to_all();
    choose_runs_at_once();
  }

  /// Whether each process has all of A, and does runs of its own.
  bool deals() const { return deals_; }
  /// What the runs are done on: all of A on each process, or A as it was given.
  const PreparedMatrix<T>& matrix() const { return matrix_; }
  /// This process's rows of each factor, among the processes of `matrix()`.
  const FactorShares& shares() const { return shares_; }
  /// The same among all processes.
  FactorShares shares_among_all() const {
    FactorShares all = shares_;
    for (const Axis axis : both_axes) {
      all[axis].comm = comm_;
      if (deals_) all[axis].counts = comm_.rank() == 0;
    }
    return all;
  }
  /// How many runs keep every process and thread busy.
  Index runs_to_fill() const { return deals_ ? 8 * sum_of<Index>(comm_, threads_) : 1; }

  /// Throws if there is none.
  Plan plan_of_one_run(const Workload& work) const {
    return agreed_plan(comm_, matrix_.batcher, workload_for(work, 1));
  }
  /// How many runs' factors there is room to keep, beside those of the rank in hand.
  Index runs_to_keep() const { return runs_to_keep_; }

  /// Calls work(0), ..., work(count − 1) on every process, on several threads where runs are dealt
  /// out. The work may be collective over `matrix()`. What it throws is raised on every process.
  void for_each(Index count, FunctionRef<void(Index, const OpenJob<T>&)> work) const {
    if (count == 1 && deals_) return together(comm_, [&] { work(0, open_); });
    std::atomic<Index> next = 0;
    on_workers([&](int) {
      for (Index i = 0; (i = next++) < count;) work(i, open_);
    });
  }

  /// Every process gets every trial. `later` is the work that is expected after these runs.
  /// Throws SearchStopped, having saved the finished runs.
  std::vector<Trial<T>> perform(std::span<const RunId> ids, Index later) {
    std::vector<Task> tasks;
    std::vector<Task*> mine;
    Index done = progress_.done;
    tasks.reserve(ids.size());
    for (const RunId id : ids) {
      const int owner = static_cast<int>(tasks.size() % comm_.size());
      tasks.push_back({.id = id, .owner = owner});
      if (!deals_ || owner == comm_.rank()) mine.push_back(&tasks.back());
      done += id.work();
    }
    progress_.planned = done + later;
    std::atomic<Index> next = 0;
    on_workers([&](int thread) {
      for (Index first = 0; (first = next.fetch_add(at_once_)) < std::ssize(mine);) {
        const Index count = std::min(at_once_, std::ssize(mine) - first);
        if (!perform_group(thread, std::span{mine}.subspan(first, count))) return;
      }
    });
    if (max_of<Index>(comm_, progress_.stopped ? 1 : 0) > 0) {
      for_each(std::ssize(mine), [&](Index i, const auto&) { save(*mine[i]); });
      throw SearchStopped{};
    }
    progress_.done = done;
    std::vector<Trial<T>> trials;
    for (Task& task : tasks) {
      if (deals_ && comm_.size() > 1) send_to_all(task);
      trials.push_back(std::move(task.trial));
    }
    return trials;
  }

 private:
  struct Task {
    RunId id;
    int owner = 0;  ///< where runs are dealt out
    Trial<T> trial{};
    bool is_unsaved = false;  ///< and finished
  };

  /// Above this, cutting a matrix among processes and threads costs little.
  static constexpr double small_matrix = 64_MiB;

  void on_workers(FunctionRef<void(int)> work) const {
    deals_ ? together(comm_, [&] { on_threads(threads_, work); }) : work(0);
  }

  Workload workload_for(Workload work, Index runs) const {
    work.rank = settings_.search.max_rank;
    work = with_runs(std::move(work), solver_.rule, {}, settings_.job.objective);
    work.runs = runs;
    work.filtered = true;
    work.groups = settings_.can_hold_out ? Holdout::groups : 1;
    work.resources = solver_.resources;
    return work;
  }

  /// Nothing if no plan fits.
  std::optional<Plan> plan_for(const Workload& work, Index runs) const {
    try {
      return matrix_.batcher.plan(workload_for(work, runs));
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  bool should_deal() const {
    const Spread spread = settings_.search.spread;
    // A process may have only its own rows of a graph.
    const bool is_local = comm_.size() > 1 && settings_.job.objective.has_graph();
    if (spread == Spread::matrix || (is_local && spread == Spread::automatic)) return false;
    Workload work = workload_of(matrix_.a);
    const auto entries = sum_of(comm_, work.entries(Block::whole(work.local)));
    const bool is_whole = comm_.size() == 1 && !work.streamed;
    work.grid = {};
    work.local = work.shape;
    work.entries = [entries, shape = work.shape, major = work.major](Block block) {
      return static_cast<Index>(1.0 * entries * block.along(major).size() / shape.along(major));
    };
    const bool is_small = !work.streamed && 1.0 * entries * sizeof(T) <= small_matrix;
    if (!is_small && spread == Spread::automatic) return false;
    work.streamed = false;
    const bool fits = together(comm_, [&] {
      const auto plan = plan_for(work, 1 + RunId::most_starts * solver_.resources.threads);
      const double bytes = plan ? Extents{work, *plan}.whole_bytes() : 0;
      // Gathering the copy takes as much again, though not at the same time as the runs.
      const double copies = is_whole ? 0 : (matrix_.weights ? 2 : 1) * bytes;
      const bool has_room =
          plan && copies <= plan->spare_bytes && 2 * copies <= plan->spare_bytes + plan->host_bytes;
      if (!has_room && spread == Spread::runs) {
        refuse(option("spread", "runs"), " gives each process all of the matrix, and each thread a",
               " run on it, for which the cap on memory has no room: raise ", option("memory"),
               ", or use ", option("spread", "matrix"));
      }
      return has_room && (plan->keeps_filtered || spread == Spread::runs);
    });
    return max_of<Index>(comm_, fits ? 0 : 1) == 0;
  }

  void copy_to_all() {
    // A lone process keeps the matrix that it has, and with that any copy on its GPU.
    if (comm_.size() == 1 && !solver_.open_on_one_thread && !BlockReader<T>{matrix_.a}.streamed())
      return;
    const auto whole_of = [](const AnyMatrix<T>& a) {
      const bool is_whole = a.comm().size() == 1 && !BlockReader<T>{a}.streamed();
      return AnyMatrix<T>{SelfCommunicator{}, RowPartition{}.layout(a.shape(), 1),
                          is_whole ? a.local() : gather(a).local()};
    };
    PreparedMatrix<T> whole{whole_of(matrix_.a), matrix_.batcher};
    if (matrix_.weights) whole.weights = whole_of(*matrix_.weights);
    matrix_ = whole;
  }

  /// As many as can each keep their own copy of A; or else, as many as need no scratch file.
  void choose_runs_at_once() {
    const SelectOptions& search = settings_.search;
    const Workload work = workload_of(matrix_.a);
    const auto most_with = [&](FunctionRef<bool(const Plan&)> wanted) {
      const Index runs = together(comm_, [&] {
        Index count = std::min<Index>(search.runs, 32);
        for (; count > 0; count = count == 1 ? 0 : divide_up(count, 2)) {
          const auto plan = plan_for(work, count);
          if (plan && wanted(*plan)) break;
        }
        return count;
      });
      return -max_of(comm_, -runs);
    };
    at_once_ = deals_ && solver_.open_on_one_thread ? 1 : search.runs_at_once;
    const auto in_memory = [](const Plan& plan) { return !plan.x_spilled && !plan.y_spilled; };
    if (at_once_ == 0) at_once_ = most_with([](const Plan& plan) { return plan.keeps_filtered; });
    if (at_once_ == 0) at_once_ = std::max<Index>(most_with(in_memory), 1);

    // Clustering needs the factors of all of a rank's runs, and the verdict may fall on any rank.
    auto all = together(comm_, [&] { return plan_for(work, settings_.most_runs); });
    const Index lines = work.local.rows + work.local.cols;
    const Index each = lines * padded(search.max_rank, sizeof(T)) * size_of<T> + 4_KiB;
    runs_to_keep_ = -max_of(comm_, all ? -all->spare_bytes / 4 / each : 0);
    if (!all) {
      all = together(comm_, [&] { return plan_for(work, 1); });  // for its scratch folder
    } else if ((!work.streamed || work.on_device) && in_memory(*all)) {
      all.reset();
    }
    if (all) together(comm_, [&] { check_room_for_runs(work, *all); });
    shares_ = shares_of(matrix_.a, all ? std::optional{all->scratch} : std::nullopt);
    shares_.rows.threads = shares_.cols.threads = solver_.resources.threads;
  }

  /// Clustering touches every run's factor at once, and the system maps a stretch of each.
  void check_room_for_runs(const Workload& work, const Plan& plan) const {
    const SelectOptions& search = settings_.search;
    const Index longest = std::max(work.local.rows, work.local.cols);
    const Index each =
        std::min(longest * padded(search.max_rank, sizeof(T)) * size_of<T> + 4_KiB, 64_KiB);
    if (search.runs * each <= std::max(plan.host_bytes + plan.spare_bytes, 8_MiB)) return;
    refuse("comparing ", search.runs, " runs takes about ", bytes_text(search.runs * each),
           ", for which the cap has no room: raise ", option("memory"), ", or lower ",
           option("runs"));
  }

  /// Finds some trials among the records, and does the others together. It returns false to stop.
  bool perform_group(int thread, std::span<Task* const> group) {
    const AnyCommunicator& comm = matrix_.a.comm();
    std::vector<Task*> wanted;
    for (Task* task : group) {
      const RunId id = task->id;
      auto saved = records_.template load<Trial<T>>(shares_, id.name(), settings_.widths(id));
      if (saved && id.attempt == 0 && !id.holds_out && comm.rank() == 0) ++progress_.resumed;
      if (saved) task->trial = std::move(*saved);
      if (!saved) wanted.push_back(task);
    }
    // A tournament's starts take the room of as many runs.
    const Index step = std::max<Index>(at_once_ / group[0]->id.starts(), 1);
    for (Index first = 0; first < std::ssize(wanted); first += step) {
      const Index count = std::min(step, std::ssize(wanted) - first);
      if (!solve_together(thread, std::span{wanted}.subspan(first, count))) return false;
    }
    for (const Task* task : group) progress_.done += task->id.work() * (deals_ ? comm_.size() : 1);
    return true;
  }

  bool solve_together(int thread, std::span<Task* const> tasks) {
    const AnyCommunicator& comm = matrix_.a.comm();
    std::vector<RunId> ids;
    for (const Task* task : tasks) ids.push_back(task->id);
    together(comm, [&] {
      if (thread == 0) progress_.report(ids[0]);
    });
    if (max_of<Index>(comm, progress_.stopped ? 1 : 0) > 0) return false;
    const Stopwatch clock;
    const Index side_by_side = std::ssize(ids) * threads_ * (deals_ ? comm_.size() : 1);
    auto trials = settings_.perform(open_, matrix_, shares_, ids, [&](Index iteration) {
      const double share = iteration / (iteration + tuning::usual_iterations);
      if (thread == 0) progress_.report_if_due(ids[0], share * side_by_side * ids[0].work());
      return !progress_.stopped;
    });
    const bool saves = max_of(comm, clock.seconds()) >= settings_.search.checkpoints.every_seconds;
    for (std::size_t r = 0; r < trials.size(); ++r) {
      tasks[r]->trial = std::move(trials[r]);
      tasks[r]->is_unsaved =
          !saves || !records_.try_to_save(shares_, ids[r].name(), tasks[r]->trial);
    }
    return !trials.empty();
  }

  void save(Task& task) const {
    if (std::exchange(task.is_unsaved, false)) records_.save(shares_, task.id.name(), task.trial);
  }

  void send_to_all(Task& task) const {
    Words figures = Figures::of(task.trial);
    broadcast(comm_, figures, task.owner);
    Figures::into(task.trial, figures);
    for (const Axis axis : both_axes) {
      const Index width = settings_.widths(task.id)[axis];
      if (width == 0) continue;
      DenseBlock<T>& factor = task.trial.factors[axis];
      together(comm_, [&] {
        // A fit's own rows may have less padding than those of the receivers.
        const DenseBlock<T> own = std::exchange(factor, shares_[axis].zeros<T>(width));
        if (comm_.rank() == task.owner) copy(own.view(), factor.mutable_view());
      });
      const DenseView<T> x = factor.mutable_view();
      comm_.broadcast(std::as_writable_bytes(std::span<T>(x.data, x.rows * x.row_stride)),
                      task.owner);
    }
  }

  const AnyCommunicator comm_;
  const BoundSolver<T>& solver_;
  const RunSettings<T>& settings_;
  const Records<T>& records_;
  SearchProgress& progress_;
  PreparedMatrix<T> matrix_;
  const bool deals_;
  const OpenJob<T>& open_;
  const int threads_;
  FactorShares shares_;
  Index at_once_ = 1;
  Index runs_to_keep_ = 0;
};

}  // namespace dnmf::detail
