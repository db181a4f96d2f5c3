// Turns an Online's settings and pieces into the learner's.
#pragma once

#include <dnmf/online/learner.hpp>
#include <dnmf/runtime/data/sources.hpp>
#include <dnmf/runtime/settings/options.hpp>
#include <dnmf/runtime/settings/placement.hpp>
#include <dnmf/runtime/verbs/online.hpp>

namespace dnmf {
namespace detail {

/// Every member is collective.
class OnlineCall {
 public:
  OnlineCall(const Context& context, Index size, std::optional<Numbering> numbering,
             const Settings& settings)
      : context_(context),
        threads_(omp_get_max_threads()),
        backend_(open_backend(context, settings, settings.text("device") == "cuda")),
        numbering_(std::move(numbering)),
        options_(options_from(settings)),
        learner_(is_double(settings) ? AnyLearner{learner<double>(size)}
                                     : AnyLearner{learner<float>(size)}) {}

  Axis adds() const { return options_.adds; }

  /// Calls use(Learner<T>&), on the fit's threads.
  template <std::invocable<Learner<float>&> Use>
  auto with_learner(const Use& use) {
    const ThreadScope scope{context_, threads_};
    return std::visit(use, learner_);
  }

  template <Scalar T>
  void add(Learner<T>& learner, const LabelledMatrix& given,
           const std::optional<Online::Destination>& to) {
    const AnyMatrix<T> piece = shared_out<T>(given);
    const Shape needed =
        Block::oriented(adds(), {0, piece.block().along(adds()).size()}, {0, options_.rank})
            .shape();
    if (to) check_room(*to, needed, "the coefficients");
    const DenseMatrix<T> coefficients = learner.add(piece);
    if (to) write(coefficients.local().view(), *to);
  }

  template <Scalar T>
  void copy_modes(const Learner<T>& learner, const Online::Destination& to) const {
    DenseBlock<T> modes = learner.modes().local();
    if (numbering_) {
      const DenseBlock<T> own{Shape{numbering_->own_lines(), options_.rank}};
      numbering_->copy_own(modes.view(), own.mutable_view());
      modes = own;
    }
    check_room(to, modes.shape(), "the modes");
    write(modes.view(), to);
  }

 private:
  using AnyLearner = std::variant<Learner<float>, Learner<double>>;

  OnlineOptions options_from(const Settings& settings) const {
    const auto fit = options_of<Options>(settings);
    const auto penalty = [&](const char* l1, const char* l2) {
      return Penalty{settings.real(l1), settings.real(l2)};
    };
    OnlineOptions options{.rank = settings.integer("rank"),
                          .adds = settings.text("new") == "rows" ? Axis::rows : Axis::cols,
                          .beta = beta_of(settings),
                          .forget = settings.real("forget"),
                          .seed = fit.seed,
                          .penalty_w = penalty("l1_w", "l2_w"),
                          .penalty_h = penalty("l1_h", "l2_h"),
                          .missing = fit.missing,
                          .observed_only = fit.observed_only,
                          .penalises_each_line = settings.flag("penalty_per_line")};
    if (numbering_ && options.adds == Axis::rows)
      refuse("new rows are numbered as they come, and take no global numbers");
    if (const auto start = open_setting(context_, settings, "start_modes"))
      options.start = start->as_factor();
    return options;
  }

  template <Scalar T>
  Learner<T> learner(Index size) const {
    const auto open = [backend = backend_](const PreparedMatrix<T>& matrix, const Job& job) {
      return backend->open<T>(matrix, Method{}, job);
    };
    return {open, threads_, backend_->comm, size, options_};
  }

  /// The processes' parts as one matrix, in the order of any global numbers.
  template <Scalar T>
  AnyMatrix<T> shared_out(const LabelledMatrix& given) const {
    const AnyCommunicator& comm = backend_->comm;
    const auto converted = []<Scalar From>(const AnyMatrix<From>& a) -> AnyMatrix<T> {
      if constexpr (std::same_as<From, T>) {
        return a;
      } else {
        return in_precision<T>(a);
      }
    };
    const AnyMatrix<T> mine = std::visit(converted, given.entries());
    if (given.numbering()) given.numbering()->refresh();
    if (given.numbering() || (mine.comm().size() > 1 && !numbering_)) return with_comm(mine);
    BatchSlot<T> slot;
    const Batch<T> batch =
        together(comm, [&] { return BlockReader<T>{mine}.read(mine.block(), slot); });
    const auto* const dense = std::get_if<DenseView<const T>>(&batch);
    if (numbering_) {
      const bool is_sparse = max_of<Index>(comm, dense ? 0 : 1) > 0;
      if (!is_sparse) return with_comm(numbering_->ordered(*dense));
      BatchSlot<T> by_rows;
      const Shape own = mine.block().shape();
      const std::pair part{batch, Block::whole(own)};
      const SparseView<T> rows = join<T>({&part, 1}, own, Axis::rows, by_rows);
      return with_comm(Numbering{*numbering_}.follow<T>([&] { return rows; }));
    }
    const AnyBlock<T> block =
        dense ? AnyBlock<T>{DenseBlock<T>{*dense, slot.storage()}}
              : AnyBlock<T>{SparseBlock<T>{std::get<SparseView<T>>(batch), slot.storage()}};
    return {comm, layout_of_blocks(comm, mine.shape(), RowPartition{}), block};
  }

  template <LocalBlock Local, Partition P>
  AnyMatrix<typename Local::value_type> with_comm(const DistMatrix<Local, P>& a) const {
    return {backend_->comm, a.layout(), a.local()};
  }

  void check_room(const Online::Destination& to, Shape needed, const char* what) const {
    const Shape given = std::visit([](auto view) { return view.shape(); }, to);
    together(context_.comm, [&] {
      if (given != needed) refuse("this process's part of ", what, " is ", needed, ", not ", given);
    });
  }

  template <Scalar T>
  static void write(DenseView<const T> from, const Online::Destination& to) {
    std::visit([&](auto view) { copy(from, view); }, to);
  }

  Context context_;
  int threads_;
  std::shared_ptr<const AnyBackend> backend_;
  std::optional<Numbering> numbering_;
  OnlineOptions options_;
  AnyLearner learner_;
};

}  // namespace detail

DNMF_INLINE Online::Online(const Context& context, Index size, const Settings& given) {
  const Settings settings = given.for_verb("online");
  const detail::ThreadScope threads{context, settings};
  state_ = std::make_shared<detail::OnlineCall>(context, size, std::nullopt, settings);
}

DNMF_INLINE Online::Online(const Context& context, const RowIds& rows, const Settings& given) {
  const Settings settings = given.for_verb("online");
  const detail::ThreadScope threads{context, settings};
  const Numbering numbering{context.comm, rows};
  state_ =
      std::make_shared<detail::OnlineCall>(context, numbering.share().size(), numbering, settings);
}

DNMF_INLINE Axis Online::adds() const { return state_->adds(); }

DNMF_INLINE void Online::add(const LabelledMatrix& piece,
                             const std::optional<Destination>& coefficients) {
  state_->with_learner([&](auto& learner) { state_->add(learner, piece, coefficients); });
}

DNMF_INLINE void Online::copy_modes(const Destination& to) const {
  state_->with_learner([&](auto& learner) { state_->copy_modes(learner, to); });
}

DNMF_INLINE Index Online::lines() const {
  return state_->with_learner([](auto& learner) { return learner.lines(); });
}

DNMF_INLINE double Online::relative_error() const {
  return state_->with_learner([](auto& learner) { return learner.relative_error(); });
}

DNMF_INLINE void Online::checkpoint(const std::filesystem::path& folder) const {
  state_->with_learner([&](auto& learner) { learner.checkpoint(folder); });
}

DNMF_INLINE bool Online::resume(const std::filesystem::path& folder) {
  return state_->with_learner([&](auto& learner) { return learner.resume(folder); });
}

}  // namespace dnmf
