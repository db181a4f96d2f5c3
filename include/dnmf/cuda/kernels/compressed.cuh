// Kernels on the structure of a sparse tile.
#pragma once

#include <dnmf/cuda/kernels/launch.cuh>

namespace dnmf::detail::gpu {

/// Adds to `a` the arrays that Compressed::line_of reads, in `arena`.
template <Scalar T>
Compressed<T> with_line_index(const Lane& lane, Compressed<T> a, Arena& arena) {
  if (a.entries == 0) return a;
  const Index groups = divide_up(a.entries, a.group_size);
  auto* const first_lines = arena.take<SparseIndex>(groups + 1);
  auto* const line_steps = arena.take<std::uint16_t>(a.entries);
  for_each(lane, {groups + 1, 1}, [=] __device__(Index group, Index) {
    first_lines[group] = a.find_line(std::min(group * a.group_size, a.entries - 1), 0, a.lines - 1);
  });
  for_each(lane, {a.entries, 1}, [=] __device__(Index entry, Index) {
    const SparseIndex* const bounds = first_lines + entry / a.group_size;
    const Index step = a.find_line(entry, bounds[0], bounds[1]) - bounds[0];
    line_steps[entry] = static_cast<std::uint16_t>(step < a.longest_step ? step : a.longest_step);
  });
  a.first_lines = first_lines;
  a.line_steps = line_steps;
  return a;
}

/// The tile that has these rows and `cols` columns. What it needs beside them goes in `arena`.
template <Scalar T>
SparseTile<T> sparse_tile(const Lane& lane, Compressed<T> rows, Index cols, Arena& arena) {
  const Compressed<T> columns = lane.cusparse->transpose(rows, cols, arena, Arena{lane.scratch});
  return {with_line_index(lane, rows, arena), with_line_index(lane, columns, arena)};
}

/// out ← a block of a, zeros and all. A warp takes a row.
template <Scalar T>
void expand(const Lane& lane, Compressed<T> a, Block block, View<T> out) {
  lane.clear(out.data, values_in(out) * size_of<T>);
  for_each(lane, {out.rows, warp_size}, [=] __device__(Index i, Index member) {
    const Range row{a.offsets[block.rows.begin + i], a.offsets[block.rows.begin + i + 1]};
    for (Index entry = a.first_above(a.indices, row, block.cols.begin - 1) + member;
         entry < row.end && a.indices[entry] < block.cols.end; entry += warp_size) {
      out(i, a.indices[entry] - block.cols.begin) = a.values[entry];
    }
  });
}

/// Some lines of the application's own device arrays, which hold `entries`. Only their offsets are
/// copied, to `arena`.
template <Scalar T>
Compressed<T> rebased(const Lane& lane, SparseView<T, Device> a, Range entries, Arena& arena) {
  auto* const offsets = arena.take<SparseIndex>(a.lines() + 1);
  for_each(lane, {a.lines() + 1, 1}, [=] __device__(Index line, Index) {
    offsets[line] = static_cast<SparseIndex>(a.offsets[line] - entries.begin);
  });
  return {a.lines(), entries.size(), offsets, a.indices + entries.begin, a.values + entries.begin};
}

}  // namespace dnmf::detail::gpu
