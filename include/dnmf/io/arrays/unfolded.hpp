// An array of more than two dimensions as a matrix: one axis gives the columns, and the others, in
// C order, the rows.
#pragma once

#include <dnmf/io/arrays/files.hpp>
#include <dnmf/io/variables.hpp>

namespace dnmf::detail {

/// A part of an array: a range along each axis.
using Box = std::vector<Range>;

struct Unfolding {
  /// Throws unless the options name one of the axes.
  Unfolding(const std::string& name, std::vector<Index> all_sides, bool is_fortran,
            const ReadOptions& options)
      : sides(std::move(all_sides)), fortran_order(is_fortran) {
    if (!options.feature_axis || *options.feature_axis < 0 || *options.feature_axis >= axes()) {
      refuse(name, " is a ", axes(), "-dimensional array of ", sides_text(sides),
             ", not a matrix: give ", option("feature_axis"), ", from 0 to ", axes() - 1,
             ", for the axis that is to be the columns");
    }
    feature_axis = *options.feature_axis;
    shape = {1, sides[feature_axis]};
    for (Index axis = 0; axis < axes(); ++axis) {
      if (axis == feature_axis) continue;
      row_axes.push_back(axis);
      check_shape(name, {shape.rows, sides[axis]});
      shape.rows *= sides[axis];
    }
    check_shape(name, shape);
  }

  Index axes() const { return std::ssize(sides); }
  /// The axis that varies n-th fastest in the file, from 0.
  Index fastest(Index n) const { return fortran_order ? n : axes() - 1 - n; }

  /// Adds the shape and the order, and says what was done.
  MatrixInfo described(MatrixInfo info) const {
    std::vector<Index> row_sides = sides;
    row_sides.erase(row_sides.begin() + feature_axis);
    info.unfolded = true;
    info.sides = sides;
    info.shape = shape;
    info.major = fastest(0) == feature_axis ? Axis::rows : Axis::cols;
    info.notes.push_back(text("an array of ", sides_text(sides), ", unfolded: axis ", feature_axis,
                              " gives the columns, and the rows run over ", sides_text(row_sides),
                              " with the last varying fastest"));
    return info;
  }

  std::vector<Index> sides;
  bool fortran_order = false;
  Index feature_axis = 0;
  std::vector<Index> row_axes;
  Shape shape;
};

/// Goes through the array in the order of storage, in boxes of whole chunks, and reads those that
/// reach the block. So nothing is inflated twice, and a stream is never wound back.
class UnfoldedFile final : public MatrixFile {
 public:
  /// Fills a box, gapless and in the order of storage.
  using Reader = std::function<void(const Box&, double*)>;

  /// `chunk` is empty where the file has none, and each box is then one run of the array.
  UnfoldedFile(MatrixInfo info, Unfolding how, std::vector<Index> chunk, Reader read)
      : MatrixFile(how.described(std::move(info))),
        how_(std::move(how)),
        step_(std::move(chunk)),
        read_(std::move(read)) {
    step_.resize(how_.axes(), 1);
    Index size = 1;
    for (Index axis = 0; axis < how_.axes(); ++axis) {
      size *= step_[axis] = std::clamp<Index>(step_[axis], 1, how_.sides[axis]);
    }
    for (Index n = 0; n < how_.axes(); ++n) {
      Index& step = step_[how_.fastest(n)];
      const Index side = how_.sides[how_.fastest(n)];
      const Index grown = std::min(step * std::max<Index>(box_size / size, 1), side);
      size = size / step * grown;
      step = grown;
      if (grown < side) break;
    }
    info_to_amend().held_bytes += 2 * size_of<double> * (size > box_size ? size : 0);
  }

  void scan_tiles(Block block, TileVisitor visit) override {
    if (block.empty()) return;
    Box box;
    for (const Index step : step_) box.push_back({0, step});
    do {
      const Block reach{{row_of(box, &Range::begin, 0), row_of(box, &Range::end, -1) + 1},
                        box[how_.feature_axis]};
      if (!reach.overlap(block).empty()) visit_box(box, block, visit);
    } while (advance(box));
  }

 private:
  static constexpr Index box_size = 128_KiB;

  /// The row of a corner of a box.
  Index row_of(const Box& box, Index Range::* corner, Index shift) const {
    Index row = 0;
    for (const Index axis : how_.row_axes) row = row * how_.sides[axis] + box[axis].*corner + shift;
    return row;
  }

  bool advance(Box& box) const {
    for (Index n = 0; n < how_.axes(); ++n) {
      const Index axis = how_.fastest(n);
      const Index first = box[axis].end == how_.sides[axis] ? 0 : box[axis].end;
      box[axis] = {first, std::min(first + step_[axis], how_.sides[axis])};
      if (first > 0) return true;
    }
    return false;
  }

  /// Gathers the box's rows in order, and passes on each run of them that is unbroken in the
  /// matrix.
  void visit_box(const Box& box, Block wanted, TileVisitor visit) {
    std::vector<Index> strides(box.size());
    Index size = 1;
    for (Index n = 0; n < how_.axes(); ++n) {
      strides[how_.fastest(n)] = std::exchange(size, size * box[how_.fastest(n)].size());
    }
    stored_.resize(size);
    gathered_.resize(size);
    read_(box, stored_.data());

    const Range cols = box[how_.feature_axis];
    const auto rows =
        packed_view(gathered_.data(), {size / cols.size(), cols.size()}, info().major);
    Box left = box;  // its beginnings are the place of the next row
    Range run;
    Index from = 0;
    for (Index n = 0; n < rows.rows; ++n) {
      for (Index j = 0; j < cols.size(); ++j) {
        rows(n, j) = stored_[from + j * strides[how_.feature_axis]];
      }
      if (run.empty()) run.end = run.begin = row_of(left, &Range::begin, 0);
      ++run.end;
      for (auto axis = how_.row_axes.rbegin(); axis != how_.row_axes.rend(); ++axis) {
        from += strides[*axis];
        if (++left[*axis].begin < box[*axis].end) break;
        left[*axis] = box[*axis];
        from -= strides[*axis] * box[*axis].size();
      }
      if (row_of(left, &Range::begin, 0) == run.end) continue;
      visit_part(wanted, {run, cols}, rows.slice_rows({n + 1 - run.size(), n + 1}), visit);
      run = {};
    }
  }

  Unfolding how_;
  std::vector<Index> step_;  ///< the sides of a box
  Reader read_;
  std::vector<double> stored_;
  std::vector<double> gathered_;
};

/// An array that is one run of numbers. In C order, its first or last axis needs no rearranging.
inline FilePointer open_unfolded(MatrixInfo info, const Unfolding& how, const Array& values) {
  if (!how.fortran_order && (how.feature_axis == 0 || how.feature_axis == how.axes() - 1)) {
    return std::make_shared<PackedFile>(how.described(std::move(info)), values);
  }
  if (values.size != how.shape.size()) {
    refuse(info.name, " holds ", values.size, " numbers, not ", sides_text(how.sides));
  }
  info.set_type(values.type);
  const auto read = [how, values](const Box& box, double* to) {
    Index first = 0;
    Index size = 1;
    for (Index n = how.axes() - 1; n >= 0; --n) {
      first = first * how.sides[how.fastest(n)] + box[how.fastest(n)].begin;
      size *= box[n].size();
    }
    values.read({first, first + size}, to);
  };
  return std::make_shared<UnfoldedFile>(std::move(info), how, std::vector<Index>{}, read);
}

}  // namespace dnmf::detail
