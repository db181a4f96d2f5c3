// A sample of a matrix's rows or columns that is the same in any layout.
#pragma once

#include <dnmf/solve/automatic/misfit.hpp>
#include <dnmf/solve/automatic/tuning.hpp>

#include <bit>

namespace dnmf::detail {

/// Collective. Turns each line's score into a boost, which is how many times likelier than the
/// usual line a sample should be to have it. The boost follows the score from four times the median
/// up, or from wherever keeps a sample of this stride within half as large again. It is a power of
/// two, so that rounding hardly ever changes a sample.
template <Scalar T>
void turn_into_boosts(const LineValues<double>& scores, const FittedMatrix<T>& fitted, Axis axis,
                      Index stride) {
  constexpr int octaves = 80;
  const double mean = fitted.mean(axis, scores);
  const auto octave = [&](Index i) {
    return scores[i] > 0 ? std::clamp(std::ilogb(scores[i] / mean) + octaves / 2, 0, octaves - 1)
                         : 0;
  };
  const auto boost = [&](int above) { return std::clamp<double>(std::exp2(above), 1, stride); };
  std::array<double, octaves> counts{};
  for (Index i = scores.lines.begin; i < scores.lines.end; ++i) ++counts[octave(i)];
  sum_in_place(fitted.whole.sharers[other(axis)], counts);

  const double lines = fitted.a.shape().along(axis);
  const auto extra_lines = [&](int base) {
    double sum = 0;
    for (int each = base; each < octaves; ++each) sum += counts[each] * (boost(each - base) - 1);
    return sum;
  };
  int base = 0;
  for (double below = 0; below < lines / 2;) below += counts[base++];
  while (extra_lines(base) > lines * tuning::boosted_share) ++base;
  for (Index i = scores.lines.begin; i < scores.lines.end; ++i) scores[i] = boost(octave(i) - base);
}

/// Collective. The larger of each line's boosts by its misfit and by its leverage.
template <Scalar T>
LineValues<double> boosts_of(const FittedMatrix<T>& fitted, Axis axis, Index stride) {
  const LineValues<double> boosts = fitted.misfits(axis), others = fitted.leverages(axis);
  turn_into_boosts(boosts, fitted, axis, stride);
  turn_into_boosts(others, fitted, axis, stride);
  for (Index i = boosts.lines.begin; i < boosts.lines.end; ++i)
    boosts[i] = std::max(boosts[i], others[i]);
  return boosts;
}

/// One line from each `stride` neighbours, picked by a hash, so that no period in the data can
/// match the sample's. A line with a boost has further chances, and counts for that much less.
class Sample {
 public:
  /// Collective.
  template <Scalar T>
  Sample(const Problem<T>& whole, Axis along, Index stride,
         const std::optional<LineValues<double>>& boosts)
      : axis(along), stride(stride), layout(whole.a.layout()), boosts_(boosts) {
    for (Index each = 1; each <= stride; each *= 2) {
      scales_.push_back(each > 1 && boosts ? std::pow(each, -1 / whole.loss.beta) : 1);
    }
    const AnyCommunicator& comm = whole.a.comm();
    const Random random{whole.job.seed, Purpose::sample, stride};
    const Range mine = whole.a.block().along(axis);
    places_ = together(comm, [&] {
      return LineValues<Index>{mine, is_spilled(whole.plan, axis) ? &whole.plan.scratch : nullptr};
    });
    Index count = 0;
    for (Index i = mine.begin; i < mine.end; ++i) {
      const bool is_turn =
          i % stride == static_cast<Index>(stride * random.quick_uniform(i / stride, 0));
      const bool is_picked = is_turn || (stride - 1) * random.quick_uniform(i, 1) < boost(i) - 1;
      places_[i] = is_picked ? count++ : -1;
    }
    const std::vector<Index> counts = gather_all(comm, count);
    std::vector<Index>& bounds = axis == Axis::rows ? layout.row_bounds : layout.col_bounds;
    for (int rank = 0; rank < comm.size(); ++rank) {
      bounds.at(bounds.size() > 2 ? layout.grid.position(rank, axis) + 1 : 1) = counts[rank];
    }
    std::partial_sum(bounds.begin(), bounds.end(), bounds.begin());
  }

  const Axis axis;
  const Index stride;
  Layout layout;

  /// Where a line of the matrix is in this process's block of the sample, or −1.
  Index place_of(Index i) const { return places_[i]; }
  /// What the line's entries are multiplied by, so that the sample's loss estimates the whole one.
  double scale_of(Index i) const {
    return scales_[std::bit_width(static_cast<std::uint64_t>(boost(i))) - 1];
  }

 private:
  double boost(Index i) const { return boosts_ ? std::min<double>((*boosts_)[i], stride) : 1; }

  const std::optional<LineValues<double>>& boosts_;
  std::vector<double> scales_;  ///< for each power of two that a boost can be
  LineValues<Index> places_;
};

/// A block that lies in a scratch file, and takes memory only for the batch that was last read.
template <Scalar T>
class SpilledSource final : public BatchSource<T> {
 public:
  explicit SpilledSource(const AnyMatrix<T>& mapped) : reader_(mapped) {}

  Batch<T> read(Block block, BatchSlot<T>& slot) override {
    reader_.storage().evict();
    return reader_.read(block, slot);
  }
  bool is_sparse() const override { return reader_.is_sparse(); }
  Axis major() const override { return reader_.major(); }
  Index entries(Block block) const override { return reader_.entries(block); }

 private:
  BlockReader<T> reader_;
};

/// Copies a sample out of a matrix, in the order in which the matrix is stored. Not collective.
template <Scalar T>
class Sampler {
 public:
  /// With `scales`, entries are scaled as the sample says. Weights are not.
  Sampler(const AnyMatrix<T>& a, const Sample& sample, Scan scan, bool scales)
      : a_(a),
        scales_(scales),
        sample_(sample),
        scan_(scan),
        major_(BlockReader<T>{a}.major()),
        layout_(sample.layout),
        mine_(layout_.block(a.comm().rank())) {
    if (!BlockReader<T>{a}.is_sparse()) return;
    offsets_.resize(mine_.along(major_).size() + 1);
    for_each_sampled([&](Index line, Index, T) { ++offsets_[line + 1]; });
    std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
  }

  /// Of this process's block of the sample.
  Index bytes() const {
    return offsets_.empty() ? mine_.shape().size() * size_of<T>
                            : BatchSlot<T>::sparse_bytes(std::ssize(offsets_) - 1, offsets_.back());
  }

  /// In memory or, given a folder, streamed from a scratch file there.
  AnyMatrix<T> take(const std::filesystem::path* spill_to) {
    storage_ = Storage{bytes(), spill_to};
    BatchSlot<T> slot{storage_};
    AnyMatrix<T> held{a_.comm(), layout_, offsets_.empty() ? dense(slot) : sparse(slot)};
    storage_.evict();
    if (!spill_to) return held;
    return {a_.comm(), layout_, StreamedBlock<T>{std::make_shared<SpilledSource<T>>(held)}};
  }

 private:
  AnyBlock<T> dense(BatchSlot<T>& slot) {
    const DenseView<T> out = slot.dense(mine_.shape(), major_);
    const DenseView<T> lines = major_ == Axis::rows ? out : out.transposed();
    for_each_sampled([&](Index line, Index index, T value) { lines.row(line)[index] = value; });
    return DenseBlock<T>{out.as_const(), slot.storage()};
  }

  AnyBlock<T> sparse(BatchSlot<T>& slot) {
    const auto out = slot.sparse(mine_.shape(), offsets_.back(), major_);
    std::ranges::copy(offsets_, out.offsets);
    for_each_sampled([&](Index line, Index index, T value) {
      out.indices[offsets_[line]] = static_cast<SparseIndex>(index);
      out.values[offsets_[line]++] = value;
    });
    return SparseBlock<T>{out.view(), slot.storage()};
  }

  /// Calls visit(line, index, value) for the stored entries of the sample's block. Each line's
  /// entries come in order, on one thread.
  template <std::invocable<Index, Index, T> Visit>
  void for_each_sampled(const Visit& visit) const {
    const Index corner = a_.block().along(other(sample_.axis)).begin;
    const auto scale_of = [&](Index i) {
      return scales_ ? static_cast<T>(sample_.scale_of(i)) : 1;
    };
    for_each_line<T>(a_, scan_, [&](int, const Line<T>& line) {
      const auto index_of = [&](Index e) {
        return line.first + (line.indices ? line.indices[e] : e);
      };
      if (line.axis == sample_.axis) {
        const Index s = sample_.place_of(line.number);
        if (s < 0) return;
        const T scale = scale_of(line.number);
        for (Index e = 0; e < line.size; ++e)
          visit(s, index_of(e) - corner, scale * line.values[e]);
        if (s % (1_MiB / (line.size + 1) + 1) == 0) storage_.evict();
        return;
      }
      for (Index e = 0; e < line.size; ++e) {
        const Index s = sample_.place_of(index_of(e));
        if (s >= 0) visit(line.number - corner, s, scale_of(index_of(e)) * line.values[e]);
      }
      storage_.evict();
    });
  }

  const AnyMatrix<T>& a_;
  bool scales_;
  const Sample& sample_;
  Scan scan_;
  Axis major_;
  Layout layout_;
  Block mine_;
  std::vector<Index> offsets_;  ///< of a sparse sample
  Storage storage_;
};

/// Not collective. This process's block of a sample, drawn on the GPU that holds the matrix; or
/// null if none does, or if that would take more than `room` bytes there.
template <Scalar T>
std::shared_ptr<BatchSource<T>> sampled_on_device(const Problem<T>& whole, const AnyMatrix<T>& from,
                                                  const Sample& sample, bool scales, Index room) {
  const auto scanner = scanner_of(from, whole.work.resources, whole.plan);
  if (!scanner) return nullptr;
  const Block mine = whole.a.block();
  ByAxis<ChosenLines> chosen;
  chosen[other(sample.axis)] = ChosenLines::all(mine.along(other(sample.axis)).size());
  const Range lines = mine.along(sample.axis);
  for (Index i = lines.begin; i < lines.end; ++i) {
    if (sample.place_of(i) < 0) continue;
    chosen[sample.axis].places.push_back(i - lines.begin);
    chosen[sample.axis].scales.push_back(scales ? sample.scale_of(i) : 1);
  }
  return scanner->copy(chosen, sample.layout.block(whole.a.comm().rank()), room);
}

/// Not collective. The memory that a sample and its fits may take. A GPU with room to spare keeps
/// the engine that a fit of the whole matrix has left, so that it need not upload that again.
template <Scalar T>
BatchLimits limits_for_sample(const Problem<T>& whole) {
  const Plan& plan = whole.plan;
  BatchLimits limits{
      .memory = plan.spare_device_bytes, .host_memory = plan.spare_bytes, .scratch = plan.scratch};
  const bool keeps_engine = plan.device_bytes > 0 && limits.memory >= 2 * plan.device_bytes &&
                            limits.host_memory >= 2 * plan.host_bytes;
  if (keeps_engine) return limits;
  whole.prepared.exchange_engine({});
  limits.memory += plan.device_bytes;
  limits.host_memory += plan.host_bytes;
  return limits;
}

/// Collective. A copy of a sample, with a batcher for the memory that it leaves. It is on the GPU
/// if the matrix is and there is room, and in a scratch file if it would take half of the host's.
template <Scalar T>
PreparedMatrix<T> sampled(const Problem<T>& whole, const Sample& sample) {
  const AnyCommunicator& comm = whole.a.comm();
  const Plan& plan = whole.plan;
  BatchLimits limits = limits_for_sample(whole);
  Index& budget = limits.host_memory;
  const auto take_on_host = [&](const AnyMatrix<T>& from, bool scales) {
    Sampler<T> sampler =
        together(comm, [&] { return Sampler<T>{from, sample, whole.scan, scales}; });
    const bool spills = max_of<Index>(comm, sampler.bytes() > budget / 2 ? 1 : 0) > 0;
    if (!spills) budget -= sampler.bytes();
    return together(comm, [&] { return sampler.take(spills ? &plan.scratch : nullptr); });
  };
  const auto take = [&](const AnyMatrix<T>& from, bool scales) -> AnyMatrix<T> {
    // As much again is set aside, for a matrix that stands in for the sample.
    const Index room = (limits.memory - plan.device_bytes) / 2;
    const auto drawn =
        together(comm, [&] { return sampled_on_device(whole, from, sample, scales, room); });
    if (max_of<Index>(comm, drawn ? 0 : 1) > 0) return take_on_host(from, scales);
    const AnyMatrix<T> on_device{comm, sample.layout, StreamedBlock<T>{drawn}};
    limits.memory -= 2 * BlockReader<T>{on_device}.bytes(on_device.block());
    return on_device;
  };
  const AnyMatrix<T> a = take(whole.a, true);
  std::optional<AnyMatrix<T>> weights;
  if (whole.prepared.weights) weights = take(*whole.prepared.weights, false);
  PreparedMatrix<T> matrix{a, AutoBatcher{limits}};
  matrix.weights = weights;
  return matrix;
}

}  // namespace dnmf::detail
