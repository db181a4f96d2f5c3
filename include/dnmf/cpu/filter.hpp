// A run's version of a batch, made on the host.
#pragma once

#include <dnmf/core/filter.hpp>
#include <dnmf/core/narrow.hpp>
#include <dnmf/cpu/workers.hpp>

namespace dnmf::detail {

/// Filters the values of one line of a batch in place.
template <Scalar T>
struct FilterLine {
  const Filter& filter;
  Axis axis;                   ///< of A, which the line is one of
  Index number;                ///< of the line in A
  Index first;                 ///< in A, of the line's first place
  const std::uint8_t* groups;  ///< of its places, with a hold-out
  std::span<T> values;
  const SparseIndex* indices = nullptr;

  template <int Bytes>
  DNMF_KERNEL void run() const {
    if (indices != nullptr) return apply([at = indices](Index e) { return Index{at[e]}; });
    apply([](Index e) { return e; });
  }

 private:
  template <std::invocable<Index> Place>
  DNMF_KERNEL void apply(Place place) const {
    const Filter local = filter;
    T* const value = values.data();
    const Index size = std::ssize(values), down = axis == Axis::cols ? 1 : 0, along = 1 - down;
    const Index i = down == 1 ? first : number, j = down == 1 ? number : first;
    if (local.noise.kind == Noise::Kind::uniform) {
      DNMF_VECTORIZE()
      for (Index e = 0; e < size; ++e) {
        value[e] = local.jittered(value[e], i + down * place(e), j + along * place(e));
      }
    } else if (local.noise.kind != Noise::Kind::none || local.scale != 1) {
      for (Index e = 0; e < size; ++e) {
        value[e] = local.seen(value[e], i + down * place(e), j + along * place(e));
      }
    }
    if (!local.holdout.active()) return;
    const std::uint8_t* const theirs = groups;
    const int own = local.holdout.group(axis, number);
    const T hidden = local.hidden<T>();
    DNMF_VECTORIZE()
    for (Index e = 0; e < size; ++e) value[e] = theirs[place(e)] == own ? hidden : value[e];
  }
};

/// filter(a), in `room`. The batch is the block `where` of A, with its rows along `axis`. A sparse
/// result shares a's indices.
template <Scalar T>
StoredBatch<T> filtered(Workers& workers, const StoredBatch<T>& a, const Filter& filter,
                        Block where, Axis axis, Scratch& room) {
  if (where.empty()) return a;
  const auto* const sparse = a.sparse();
  const Axis line_axis = sparse && sparse->compressed == Axis::cols ? other(axis) : axis;
  const Range lines = where.along(line_axis), across = where.along(other(line_axis));
  const Index entries = sparse ? sparse->entries() : where.shape().size();
  const Index words = divide_up(entries * size_of<T>, 8),
              places = filter.holdout.active() ? across.size() : 0;
  auto* const begin =
      room.take<Index>(words + (sparse ? lines.size() + 1 : 0) + divide_up(places, 8));
  T* const values = reinterpret_cast<T*>(begin);
  Index* const offsets = begin + words;
  auto* const groups = reinterpret_cast<std::uint8_t*>(offsets + (sparse ? lines.size() + 1 : 0));
  for (Index j = 0; j < places; ++j)
    groups[j] = filter.holdout.group(other(line_axis), across.begin + j);
  const auto change = [&](Worker& worker, Index line, std::span<T> stored,
                          const SparseIndex* indices) {
    run(worker.isa, FilterLine<T>{filter, line_axis, lines.begin + line, across.begin, groups,
                                  stored, indices});
  };

  if (!sparse) {
    const DenseView<T> out{values, lines.size(), across.size(), across.size()};
    workers.share(workers.size(), out.rows, 32, [&](Worker& worker, Range rows) {
      copy(a.slice({rows, {0, out.cols}}), out.slice_rows(rows));
      for (Index i = rows.begin; i < rows.end; ++i)
        change(worker, i, {out.row(i), out.row(i + 1)}, nullptr);
    });
    return out.as_const();
  }

  const Index first = sparse->offsets[0];
  offsets[0] = 0;
  workers.share(workers.size(), lines.size(), lines.size(), [&](Worker& worker, Range part) {
    for (Index line = part.begin; line < part.end; ++line) {
      const Index from = sparse->offsets[line], to = sparse->offsets[line + 1];
      offsets[line + 1] = to - first;
      if (a.narrow) {
        widen(a.narrow + from, to - from, values + from - first);
      } else {
        std::copy(sparse->values + from, sparse->values + to, values + from - first);
      }
      change(worker, line, {values + from - first, values + to - first}, sparse->indices + from);
    }
  });
  return SparseView<T>{sparse->rows, sparse->cols,      offsets, sparse->indices + first,
                       values,       sparse->compressed};
}

}  // namespace dnmf::detail
