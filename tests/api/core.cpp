// What the manual shows of <dnmf/dnmf.hpp>. A line goes only when its page no longer shows it.
#include <dnmf/dnmf.hpp>

#include "api/pin.hpp"

namespace api {

using namespace dnmf;
using std::optional, std::string, std::vector;
using Dense = DenseMatrix<float>;
using Fit = Factorization<float>;

// Sizes and errors

DNMF_PIN(Index{}, std::int64_t);
DNMF_PIN(SparseIndex{}, std::int32_t);
static_assert(1_KiB == 1024 && 1_MiB == 1024_KiB && 1_GiB == 1024_MiB);
constexpr Range range{.begin = 2, .end = 5};
constexpr Shape shape{.rows = 3, .cols = 4};
constexpr Block block{.rows = range, .cols = {0, 4}};
static_assert(block.shape() == shape && range.size() == 3);

static_assert(std::derived_from<Error, std::runtime_error>);
DNMF_PIN(Error(Error::Kind::input, "cause").kind(), decltype(Error::Kind::failure));

// Views

extern DenseView<float> dense;
extern SparseView<float> sparse;
DNMF_PIN((DenseView{dense.data, 3, 4, 1, 3}), DenseView<float>);
DNMF_PIN(dense(0, 0), float);
DNMF_PIN(dense.as_const(), DenseView<const float>);
DNMF_PIN((SparseView{sparse.rows, sparse.cols, sparse.offsets, sparse.indices, sparse.values,
                     Axis::cols}),
         SparseView<float>);

// Processes

struct OwnCommunicator {
  int rank() const;
  int size() const;
  void reduce(Reduction) const;
  void broadcast(std::span<std::byte>, int) const;
  void gather(std::span<const std::byte>, std::span<std::byte>) const;
  void exchange(std::span<const std::byte>, int, std::span<std::byte>, int) const;
  OwnCommunicator split(int) const;
};
static_assert(Communicator<OwnCommunicator> && Communicator<SelfCommunicator> &&
              Communicator<AnyCommunicator> &&
              std::convertible_to<OwnCommunicator, AnyCommunicator>);

// Matrices

extern const AnyCommunicator comm;
extern const Layout layout;
extern const Dense a;

struct OwnPartition {
  Layout layout(Shape, int) const;
};
static_assert(Partition<OwnPartition> && Partition<RowPartition> && Partition<ColumnPartition> &&
              Partition<AutoPartition> && Partition<ReplicatedPartition>);
DNMF_PIN((GridPartition{.rows = 2, .cols = 3}.layout(shape, 6)), Layout);
DNMF_PIN(wrap(comm, dense), DistMatrix<DenseBlock<float>, RowPartition>);
DNMF_PIN(wrap<ColumnPartition>(comm, sparse), DistMatrix<SparseBlock<float>, ColumnPartition>);
DNMF_PIN(wrap(comm, dense, GridPartition{}), DistMatrix<DenseBlock<float>, GridPartition>);
static_assert(std::convertible_to<decltype(wrap(comm, sparse)), AnyMatrix<float>>);
DNMF_PIN(a.layout().block(a.comm().rank()), Block);
DNMF_PIN(a.rows() + a.cols() + a.block().rows.begin + a.shape().rows, Index);
DNMF_PIN(a.local().view(), DenseView<const float>);
DNMF_PIN(wrap(comm, sparse).local().view(), SparseView<float>);
DNMF_PIN(gather(a), DistMatrix<DenseBlock<float>, ReplicatedPartition>);
DNMF_PIN(resplit(a, layout), Dense);
DNMF_PIN(resplit(a, RowPartition{}), DistMatrix<DenseBlock<float>, RowPartition>);

struct OwnSource : BatchSource<float> {
  Batch<float> read(Block, BatchSlot<float>&) override;
  bool is_sparse() const override;
  Axis major() const override;
  Index entries(Block) const override;
  void read_ahead(Block) override;
};
extern BatchSlot<float> slot;
static_assert(!std::is_abstract_v<OwnSource>);
DNMF_PIN(stream<float>(comm, shape, std::shared_ptr<OwnSource>{}),
         DistMatrix<StreamedBlock<float>>);
DNMF_PIN(slot.dense(shape), DenseView<float>);
DNMF_PIN(slot.sparse(shape, 5).view(), SparseView<float>);

// Batchers and backends

struct OwnBatcher {
  Plan plan(const Workload&) const;
};
extern const BatchLimits limits;
extern const Plan plan;
extern const Workload work;
static_assert(Batcher<OwnBatcher> && Backend<Cpu>);
DNMF_PIN((BatchLimits{.memory = 1, .host_memory = 1, .batches = 1, .scratch = "."}), BatchLimits);
DNMF_PIN(ColinearBatcher{.limits = limits}.plan(work), Plan);
DNMF_PIN(OrthogonalBatcher{.limits = limits}.plan(work), Plan);
DNMF_PIN(TiledBatcher{.limits = limits}.plan(work), Plan);
DNMF_PIN(AutoBatcher{{.memory = 1}}.plan(work), Plan);
DNMF_PIN(plan.batches + plan.resident_batches + plan.host_bytes + plan.device_bytes, Index);
DNMF_PIN(Cpu{{.threads = 1}}, Cpu);

// Rules

struct OwnRule {
  static constexpr auto product = Product::ratio;
  void summary(Step auto& step, ConstFactor auto y, Factor auto s) const;
  void update(Step auto& step, Factor auto x, ConstFactor auto p, ConstFactor auto s) const;
};
template <class... Rule>
constexpr bool are_rules = (RuleOn<Rule, Cpu, float> && ...) && (RuleOn<Rule, Cpu, double> && ...);
static_assert(are_rules<OwnRule, MuFrobenius, MuKl, MuBeta, Hals, Bcd, Bpp, Extrapolated<OwnRule>>);
static_assert(Hals::product == Product::linear && MuBeta::product == Product::beta);
static_assert(Hals{}.sweeps == 1 && MuBeta{}.beta == 2);
static_assert(Newton{}.beta == 1 && Newton{}.sweeps == 5 && AutoRule{}.beta == 2);
DNMF_PIN(Extrapolated{Hals{.sweeps = 2}}, Extrapolated<Hals>);
extern const StepContext step;
DNMF_PIN(step.side == Side::h, bool);
DNMF_PIN(step.iteration + step.first_row + step.fixed + step.history[0].iteration, Index);
DNMF_PIN(step.penalty.l1 + step.penalty.l2, double);

// Factorising

extern const Options options;
extern const Fit fit;
extern const Progress now;
DNMF_PIN((Options{.rank = 2,
                  .iterations = 10,
                  .tolerance = 0.1,
                  .seed = 1,
                  .start = Start::random,
                  .start_w = dense,
                  .start_h = a,
                  .fixed_w = 1,
                  .fixed_h = 1,
                  .restarts = 2,
                  .penalty_w = {},
                  .penalty_h = {},
                  .missing = true,
                  .holdout_fold = 0,
                  .normalize = true,
                  .progress = std::function<bool(const Progress&)>{},
                  .checkpoints = {.folder = ".", .every_seconds = 0.5, .resume = true},
                  .trace = true,
                  .observed_only = true}),
         Options);
static_assert(Start::nndsvd != Start::nndsvda && Start::kmeans != Start::spa);
DNMF_PIN(GivenFactor(shape, std::function<void(Block, DenseView<double>)>{}).shape(), Shape);
DNMF_PIN(factorize(a, Hals{}, {.rank = 2}), Fit);
DNMF_PIN(factorize(a, Hals{}, AutoBatcher{}, options), Fit);
DNMF_PIN(factorize(Cpu{}, a, Hals{}, options), Fit);
DNMF_PIN(factorize(Cpu{}, a, Hals{}, AutoBatcher{}, holding_h(fit.h, options)), Fit);
DNMF_PIN(transform(a, fit.h, Hals{}, options), Fit);
DNMF_PIN(factorize(a, Newton{.beta = 2, .sweeps = 3}, options), Fit);
DNMF_PIN(factorize(a, Extrapolated<Newton>{}, options), Fit);
DNMF_PIN(factorize(a, AutoRule{.beta = 1}, options), Fit);
DNMF_PIN(factorize(a, AutoRule{}, AutoBatcher{}, options), Fit);
DNMF_PIN(factorize(Cpu{}, a, AutoRule{}, options), Fit);
DNMF_PIN(factorize(Cpu{}, a, AutoRule{}, AutoBatcher{}, options), Fit);
DNMF_PIN(transform(a, fit.h, AutoRule{}), Fit);
DNMF_PIN(remove_checkpoints("."), void);
DNMF_PIN(fit.w, Dense);
DNMF_PIN(fit.h, Dense);
DNMF_PIN(fit.loss + fit.relative_error + *fit.holdout_loss, double);
DNMF_PIN(fit.iterations + *fit.resumed_from + fit.dead_components[0] + fit.plan.batches, Index);
DNMF_PIN(fit.stop_reason, StopReason);
static_assert(StopReason::converged != StopReason::iterations &&
              StopReason::stopped != StopReason{});
DNMF_PIN(fit.history[0].iteration + fit.history[0].loss + fit.history[0].seconds, double);
DNMF_PIN(now.iteration + *now.loss + *now.relative_error + now.seconds, double);
DNMF_PIN(fit.activity.seconds[0] + fit.activity.bytes_read + fit.activity.trace[0].begin, double);

// Choosing the rank

extern const SelectOptions search;
extern const Selection<float> found;
extern const RankScore score;
extern const SelectProgress searched;
DNMF_PIN((SelectOptions{.min_rank = 1,
                        .max_rank = 2,
                        .runs = 3,
                        .criterion = Criterion::witnesses,
                        .threshold = 0.5,
                        .perturbation = Perturbation::uniform,
                        .noise = 0.1,
                        .coarse_to_fine = true,
                        .iterations = 10,
                        .tolerance = 0.1,
                        .seed = 1,
                        .penalty_w = {},
                        .penalty_h = {},
                        .missing = true,
                        .spread = Spread::automatic,
                        .runs_at_once = 1,
                        .progress = std::function<bool(const SelectProgress&)>{},
                        .checkpoints = {.folder = "."}}),
         SelectOptions);
static_assert(Criterion::published != Criterion::witnesses && Spread::runs != Spread::matrix &&
              Perturbation::poisson != Perturbation::uniform);
DNMF_PIN(select_rank(a, Hals{}, {.max_rank = 4}), Selection<float>);
DNMF_PIN(select_rank(a, Hals{}, AutoBatcher{}, search), Selection<float>);
DNMF_PIN(select_rank(Cpu{}, a, Hals{}, search), Selection<float>);
DNMF_PIN(select_rank(Cpu{}, a, Hals{}, AutoBatcher{}, search), Selection<float>);
DNMF_PIN(remove_saved_search("."), void);
DNMF_PIN(found.rank, optional<Index>);
DNMF_PIN(found.reasons, string);
DNMF_PIN(found.fit, optional<Fit>);
DNMF_PIN(found.scores, vector<RankScore>);
DNMF_PIN(found.stability[0], double);
DNMF_PIN(score.rank + searched.rank + searched.run, Index);
DNMF_PIN(score.stability() + score.relative_error, double);
DNMF_PIN(*searched.seconds_left, double);

// Forecasts

extern const Forecast ahead;
DNMF_PIN(calibrate(comm, Cpu{}), Machine);
DNMF_PIN((JobSizes{.shape = shape, .rank = 2, .density = 0.5, .processes = 2}), JobSizes);
DNMF_PIN(forecast({.shape = shape, .rank = 2}, Hals{}, {.flops = 1}, RowPartition{}, AutoBatcher{}),
         Forecast);
DNMF_PIN(ahead.plan.batches + ahead.peak_bytes + ahead.seconds_per_iteration, double);

// Primitives

extern const Clustering<float> clusters;
extern const TruncatedSvd<float> svd;
extern const LassoFit line;
DNMF_PIN(moments(a, Axis::cols, {.skip_nan = true, .threads = 1, .memory = 1}), Moments);
DNMF_PIN(moments(a, Axis::cols).mean, decltype(Moments::variance));
DNMF_PIN(scale_columns(a, {.skip_nan = true, .in_place = true, .threads = 1, .memory = 1}),
         ScaledColumns<float>);
DNMF_PIN(divide_columns(a, scale_columns(a).scales), decltype(scale_columns(a).matrix));
DNMF_PIN(matmul(a, a, MatmulOptions{.threads = 1, .memory = 1}), Dense);
DNMF_PIN(cdist(a, a, Metric::cosine, DistanceOptions{.threads = 1, .memory = 1}), Dense);
DNMF_PIN(cdist(a, Metric::euclidean), Dense);
DNMF_PIN(silhouettes(a, clusters.labels, Metric::cosine), vector<double>);
DNMF_PIN(kmeans(a, KMeansOptions{.clusters = 2,
                                 .max_iterations = 1,
                                 .tolerance = 0.1,
                                 .seed = 1,
                                 .threads = 1,
                                 .memory = 1}),
         Clustering<float>);
DNMF_PIN(clusters.centres, Dense);
DNMF_PIN(clusters.inertia + clusters.iterations + clusters.converged, double);
DNMF_PIN(truncated_svd(a, SvdOptions{.rank = 2,
                                     .oversampling = 1,
                                     .power_iterations = 1,
                                     .seed = 1,
                                     .threads = 1,
                                     .memory = 1}),
         TruncatedSvd<float>);
DNMF_PIN(matmul(svd.u, svd.vt), Dense);
DNMF_PIN(svd.values, vector<double>);
DNMF_PIN(lasso(a, a,
               LassoOptions{.alpha = 0.5,
                            .non_negative = true,
                            .fit_intercept = true,
                            .max_sweeps = 1,
                            .tolerance = 0.1,
                            .threads = 1,
                            .memory = 1}),
         LassoFit);
DNMF_PIN(line.coefficients[0] + line.intercept + line.gap + line.sweeps + line.converged, double);

}  // namespace api
