// Python's matrices as the run-time layer takes them. Nothing here copies the entries of an array.
// With `shared`, each process brings its own rows, and the call is collective.
#pragma once

#include "objects.hpp"

namespace dnmf::python {

using Array = nb::ndarray<nb::ro, nb::ndim<2>>;
using OutArray = nb::ndarray<nb::ndim<2>, nb::device::cpu>;
using Vector = nb::ndarray<nb::ro, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using Offsets = nb::ndarray<const Index, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// Calls use(float{}) or use(double{}).
template <std::invocable<float> Use>
auto with_scalar(nb::dlpack::dtype type, const Use& use) {
  if (type == nb::dtype<float>()) return use(float{});
  if (type != nb::dtype<double>())
    throw Error{Error::Kind::input, "the array must be float32 or float64"};
  return use(double{});
}

/// From the bytes of a type, which are negative if it is signed, and 0 unless it is narrow.
inline NarrowType narrow_type_of(nb::handle code) {
  const auto bytes = nb::cast<Index>(code);
  return {std::abs(bytes), bytes < 0};
}

/// NumPy gives an axis of length 1 any stride at all, so those are set here.
template <StoredElement T, MemorySpace Space = Host, std::copyable AnyArray>
DenseView<T, Space> view_of(const AnyArray& array) {
  DenseView<T, Space> view{static_cast<T*>(array.data()), static_cast<Index>(array.shape(0)),
                           static_cast<Index>(array.shape(1)), array.stride(0), array.stride(1)};
  if (view.cols <= 1 || view.rows == 0) view.col_stride = 1;
  if (view.rows <= 1) view.row_stride = view.col_stride == 1 ? std::max<Index>(view.cols, 1) : 1;
  return view;
}

inline AnyCommunicator sharers(const Context& context, bool shared) {
  return shared ? context.comm : SelfCommunicator{};
}

/// An array in the host's memory or in a GPU's.
inline LabelledMatrix dense_matrix(const Context& context, bool shared, const Array& array) {
  const AnyCommunicator comm = sharers(context, shared);
  return with_scalar(array.dtype(), [&]<Scalar T>(T) -> LabelledMatrix {
    if (array.device_type() == nb::device::cpu::value) return wrap(comm, view_of<const T>(array));
    return wrap_on_gpu(context, comm, view_of<const T, Device>(array));
  });
}

/// The package has checked the arrays' lengths. The values are scalars, or narrow integers.
inline LabelledMatrix sparse_matrix(const Context& context, bool shared,
                                    std::pair<Index, Index> shape, bool by_columns,
                                    const Offsets& offsets, const Vector& indices,
                                    const Vector& values) {
  const AnyCommunicator comm = sharers(context, shared);
  const auto as = [&]<Scalar T, StoredElement Stored>(T, Stored) {
    const auto with = [&]<std::integral Position>(Position) -> LabelledMatrix {
      const CompressedView view{shape.first,
                                shape.second,
                                offsets.data(),
                                static_cast<const Position*>(indices.data()),
                                static_cast<const Stored*>(values.data()),
                                by_columns ? Axis::cols : Axis::rows};
      return wrap<RowPartition, T>(comm, view);
    };
    return indices.itemsize() == 4 ? with(std::int32_t{}) : with(std::int64_t{});
  };
  if (values.itemsize() > 2) {
    return with_scalar(values.dtype(), [&]<Scalar T>(T scalar) { return as(scalar, scalar); });
  }
  const bool is_signed = values.dtype().code == nb::dtype<std::int8_t>().code;
  const NarrowType narrow{static_cast<Index>(values.itemsize()), is_signed};
  return narrow.visit([&]<NarrowInteger Integer>(Integer integer) { return as(float{}, integer); });
}

/// Has a `dnmf._sources.Source` fill each batch.
template <Scalar T>
class PythonSource final : public BatchSource<T> {
 public:
  /// `offsets` are those of a sparse source's lines, and empty for a dense one.
  PythonSource(Held source, Axis major, std::vector<Index> offsets, NarrowType narrow)
      : source_(std::move(source)), major_(major), offsets_(std::move(offsets)), narrow_(narrow) {}

  bool is_sparse() const override { return !offsets_.empty(); }
  Axis major() const override { return major_; }
  Index entries(Block block) const override {
    if (!is_sparse() || block.empty()) return block.shape().size();
    const Range lines = block.along(major_);
    return std::min(offsets_[lines.end] - offsets_[lines.begin], block.shape().size());
  }

  Batch<T> read(Block block, BatchSlot<T>& slot) override {
    const nb::gil_scoped_acquire lock;
    if (!is_sparse()) {
      const DenseView<T> out = slot.dense(block.shape(), major_);
      fill("fill_dense", block, lent(out.data, block.shape().size()));
      return out.as_const();
    }
    const Index most = entries(block);
    const auto out = slot.sparse(block.shape(), most, major_);
    fill("fill_sparse", block, lent(out.offsets, block.along(major_).size() + 1),
         lent(out.indices, most), lent(out.values, most));
    return out.view();
  }

  /// The package names a type only for a dense source.
  NarrowType narrow_type() const override { return narrow_; }
  StoredBatch<T> read_stored(Block block, BatchSlot<T>& slot) override {
    if (!narrow_) return read(block, slot);
    const NarrowArrays<T> out = slot.dense(narrow_, block.shape(), major_);
    const nb::gil_scoped_acquire lock;
    const nb::object values = narrow_.visit([&]<NarrowInteger Integer>(Integer) {
      return lent(reinterpret_cast<Integer*>(out.values), block.shape().size());
    });
    fill("fill_dense", block, values);
    return out.view();
  }

 private:
  template <std::same_as<nb::object>... Arrays>
  void fill(const char* method, Block block, const Arrays&... arrays) const {
    const Range lines = block.along(major_);
    const Range across = block.along(other(major_));
    source_->attr(method)(std::pair{lines.begin, lines.end}, std::pair{across.begin, across.end},
                          arrays...);
  }

  Held source_;
  Axis major_;
  std::vector<Index> offsets_;
  NarrowType narrow_;
};

/// An array of narrow integers, used where it lies.
template <Scalar T>
AnyMatrix<T> narrow_matrix(const AnyCommunicator& comm, const nb::object& array, NarrowType type) {
  return type.visit([&]<NarrowInteger Integer>(Integer) -> AnyMatrix<T> {
    return wrap<RowPartition, T>(comm, view_of<const Integer>(nb::cast<Array>(array, false)));
  });
}

inline LabelledMatrix streamed_matrix(const Context& context, bool shared, const nb::object& source,
                                      bool is_double, bool is_in_place) {
  const AnyCommunicator comm = sharers(context, shared);
  const auto shape = nb::cast<std::pair<Index, Index>>(source.attr("shape"));
  const Axis major = nb::cast<bool>(source.attr("by_columns")) ? Axis::cols : Axis::rows;
  const auto offsets = nb::cast<Offsets>(source.attr("offsets"));
  const NarrowType narrow = narrow_type_of(source.attr("narrow_code"));
  const std::filesystem::path scratch = from_bytes(source.attr("scratch"));
  source.attr("scratch") = to_bytes(scratch_folder(scratch).string());
  const auto as = [&]<Scalar T>(T) -> LabelledMatrix {
    if (is_in_place) return narrow_matrix<T>(comm, source.attr("narrow_array"), narrow);
    const auto reader = std::make_shared<PythonSource<T>>(
        hold(source), major, std::vector<Index>(offsets.data(), offsets.data() + offsets.size()),
        narrow);
    return stream_own_rows<T>(comm, {shape.first, shape.second}, reader);
  };
  return is_double ? as(double{}) : as(float{});
}

/// From None, a `range`, or a function: labels(begin, end) gives a list of bytes. The function is
/// asked only when the labels are needed, so it must have its own copy of them.
inline LabelSource label_source(const nb::object& labels) {
  if (labels.is_none()) return {};
  if (PyRange_Check(labels.ptr())) {
    const auto start = nb::cast<Index>(labels.attr("start"));
    const auto step = nb::cast<Index>(labels.attr("step"));
    return lasting_labels([start, step](Range range) {
      std::vector<std::string> some;
      some.reserve(range.size());
      for (Index n = range.begin; n < range.end; ++n)
        some.push_back(std::to_string(start + n * step));
      return some;
    });
  }
  return lasting_labels([held = hold(labels)](Range range) {
    const nb::gil_scoped_acquire lock;
    std::vector<std::string> some;
    for (const nb::handle label : (*held)(range.begin, range.end)) {
      some.push_back(from_bytes(label));
    }
    return some;
  });
}

inline LabelledMatrix labelled(const LabelledMatrix& matrix, const nb::object& rows,
                               const nb::object& cols) {
  const auto with_labels = [&](const auto& a) {
    return LabelledMatrix{a, label_source(rows), label_source(cols)};
  };
  return std::visit(with_labels, matrix.entries());
}

}  // namespace dnmf::python
