// The factors that a run begins with.
#pragma once

#include <dnmf/solve/problem.hpp>
#include <dnmf/solve/spa_start.hpp>

namespace dnmf::detail {

template <Scalar T>
FactorPair<T> data_start(Start kind, const AnyMatrix<T>& a, const DataStart& how) {
  if (kind == Start::spa) return spa_start(a, how);
  return kind == Start::kmeans ? kmeans_start(a, how)
                               : nndsvd_start(a, how, kind == Start::nndsvda);
}

#ifdef DNMF_PRECOMPILED
extern template MakeStart<float> data_start<float>;
extern template MakeStart<double> data_start<double>;
#endif

/// Calls visit(rows, where) on pieces of a factor that are small enough for a spilled one.
template <Scalar T>
void for_each_part(const DenseBlock<T>& factor,
                   std::type_identity_t<FunctionRef<void(DenseView<T>, Range)>> visit) {
  const DenseView<T> all = factor.mutable_view();
  const Index row_bytes = std::max<Index>(all.row_stride, 1) * size_of<T>;
  for_each_piece({0, all.rows}, std::max<Index>(1_MiB / row_bytes, 1), [&](Range rows) {
    visit(all.slice_rows(rows), rows);
    factor.storage().evict();
  });
}

/// Zero factors, in memory or spilled as the plan says.
template <Scalar T>
RunState<T> empty_run(const Problem<T>& problem, const RunSpec& spec, Index state_columns) {
  const Plan& plan = problem.plan;
  const auto make = [&](Axis axis) {
    const auto* folder = is_spilled(plan, axis) ? &plan.scratch : nullptr;
    const Index rows = problem.work.local.along(axis);
    const auto zeros = [&](Index columns) {
      return zero_rows<T>({rows, columns}, row_stride(problem.work, columns), folder);
    };
    return HostFactor<T>{zeros(spec.rank), zeros(state_columns)};
  };
  return {spec, {make(Axis::rows), make(Axis::cols)}};
}

template <Scalar T>
void fill_at_random(const Problem<T>& problem, RunState<T>& run, Axis axis) {
  const Random random{problem.job.seed, axis == Axis::rows ? Purpose::start_w : Purpose::start_h,
                      run.spec.number};
  const double most = 2 * std::sqrt(problem.mean(run.spec) / run.spec.rank);
  const Index first = problem.a.block().along(axis).begin;
  for_each_part(run.factors[axis].factor, [&](DenseView<T> x, Range where) {
    share_out(problem.plan.threads, x.rows, [&](int, Range part) {
      for (Index i = part.begin; i < part.end; ++i) {
        for_each_piece({0, x.cols}, 4, [&](Range four) {
          const auto bits = random.bits(first + where.begin + i, four.begin);
          for (Index j = 0; j < four.size(); ++j)
            x(i, four.begin + j) = most * Random::unit(bits.v[j]);
        });
      }
    });
  });
}

/// Overwrites as many leading columns as `given` has.
template <Scalar T>
void fill_from(const GivenFactor& given, const Problem<T>& problem, RunState<T>& run, Axis axis) {
  if (!given) return;
  const Range components{0, given.shape().along(other(axis))};
  const Index first = problem.a.block().along(axis).begin;
  std::vector<double> room;
  for_each_part(run.factors[axis].factor, [&](DenseView<T> x, Range where) {
    room.resize(x.rows * components.size());
    const Block block = Block::oriented(axis, where.shifted(first), components);
    const auto values = packed_view(room.data(), block.shape(), Axis::rows);
    given.read(block, values);
    for_each_entry(values, [&](Index i, Index j, double value) {
      const auto scaled = static_cast<T>(value * problem.factor_scale(axis));
      if (!std::isfinite(scaled) || scaled < 0) {
        refuse("the given ", axis == Axis::rows ? "W" : "H", " has ", value, " at row ",
               block.rows.begin + i + 1, ", column ", block.cols.begin + j + 1,
               " (counting from 1): its entries must be finite and not negative");
      }
      (axis == Axis::rows ? x(i, j) : x(j, i)) = scaled;
    });
  });
}

/// Collective. Moves size from one factor to the other, until the rows of that of `axis` sum to 1
/// on average.
template <Scalar T>
void balance_for_simplex(const Problem<T>& problem, RunState<T>& run, Axis axis) {
  double sum = 0;
  for_each_part(run.factors[axis].factor, [&](DenseView<T> x, Range) {
    for_each_entry(x, [&](Index, Index, double value) { sum += value; });
  });
  const double mean =
      sum_of(problem.a.comm(), problem.counts(axis) ? sum : 0) / problem.a.shape().along(axis);
  for (const Axis scaled : both_axes) {
    const double by = scaled == axis ? 1 / mean : mean;
    for_each_part(run.factors[scaled].factor, [&](DenseView<T> x, Range) {
      for_each_entry(x, [&](Index i, Index j, double value) { x(i, j) = value * by; });
    });
  }
}

/// Collective. Raises each free entry to a share of its component's mean, since multiplicative
/// and Newton steps are slow to leave zero, if they can at all. `means` is room for k numbers.
template <Scalar T>
void lift_zeros(const Problem<T>& problem, RunState<T>& run, double share,
                std::span<double> means) {
  const double typical = std::sqrt(problem.mean(run.spec) / run.spec.rank);
  for (const Axis axis : both_axes) {
    const DenseBlock<T>& factor = run.factors[axis].factor;
    const double each = 1.0 / problem.a.shape().along(axis);
    std::ranges::fill(means, 0);
    for_each_part(factor, [&](DenseView<T> x, Range) {
      for_each_entry(x, [&](Index, Index j, double value) { means[j] += value * each; });
    });
    sum_in_place(problem.sharers[other(axis)], means);
    for (double& mean : means) mean = share * (mean > 0 ? mean : typical);
    for_each_part(factor, [&](DenseView<T> x, Range) {
      for (Index i = 0; i < x.rows; ++i) {
        for (Index j = problem.fixed(axis); j < x.cols; ++j) {
          x(i, j) = std::max(x(i, j), static_cast<T>(means[j]));
        }
      }
    });
  }
}

/// Collective.
template <Scalar T>
void start_run(const Problem<T>& problem, RunState<T>& run) {
  const RunSpec& spec = run.spec;
  ByAxis<GivenFactor> from_data;
  const std::optional<Axis> simplex = problem.objective.simplex();
  if (spec.start != Start::random) {
    // The loop has not yet taken its share of the memory, though the factors have.
    const Plan& plan = problem.plan;
    const auto factors = static_cast<Index>(Extents{problem.work, plan}.loop_bytes());
    const DataStart how{.rank = spec.rank,
                        .seed = problem.job.seed,
                        .run = spec.number,
                        .threads = problem.scan.threads,
                        .memory = problem.scan.batch_bytes,
                        .budget = std::max<Index>(plan.spare_bytes + plan.host_bytes - factors, 1),
                        .scratch = plan.scratch,
                        .simplex = simplex,
                        .gpu = {problem.work.resources.scanners, plan.spare_device_bytes}};
    const auto [w, h] = spec.start.make(problem.a, how);
    from_data = {w, h};
  }
  together(problem.a.comm(), [&] {
    for (const Axis axis : both_axes) {
      const bool is_given = spec.given[axis].shape().along(other(axis)) == spec.rank;
      if (!from_data[axis] && (!is_given || simplex)) fill_at_random(problem, run, axis);
      fill_from(from_data[axis], problem, run, axis);
    }
  });
  if (simplex && spec.start != Start::spa) balance_for_simplex(problem, run, *simplex);
  together(problem.a.comm(), [&] {
    for (const Axis axis : both_axes) fill_from(spec.given[axis], problem, run, axis);
  });
}

}  // namespace dnmf::detail
