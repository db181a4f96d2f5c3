// The calls of cuSPARSE, each kept clear of that library's known faults.
#pragma once

#include <dnmf/cuda/arena.hpp>
#include <dnmf/cuda/stream_queue.hpp>
#include <dnmf/cuda/tile.hpp>

#include <cusparse.h>

namespace dnmf::detail::gpu {

inline void check(cusparseStatus_t code, const char* task) {
  if (code != CUSPARSE_STATUS_SUCCESS) {
    fail("cuSPARSE failed to ", task, ": ", cusparseGetErrorString(code));
  }
}

template <Scalar T>
inline constexpr cudaDataType data_type = sizeof(T) == 4 ? CUDA_R_32F : CUDA_R_64F;

/// A cuSPARSE handle on one stream.
class Cusparse {
 public:
  explicit Cusparse(const DeviceStream& lane) : lane_(lane) {
    const DeviceScope scope{lane.device};
    cusparseHandle_t handle = nullptr;
    check(cusparseCreate(&handle), "start");
    handle_.reset(handle);
    check(cusparseSetStream(handle, lane.stream), "take a stream");
    check(cusparseGetVersion(handle, &version_), "tell its version");
  }

  /// Whether `multiply` can be trusted. By CUDA's release notes it gives the same bits each time
  /// from 13.1 on (CUSPARSE-2612), and is right for many columns from 13.1's first update on
  /// (CUSPARSE-2301), whose cuSPARSE is 12.7.3.
  bool is_sound() const { return version_ >= 12703; }

  /// p += a·y. It does nothing and returns false if cuSPARSE wants more scratch than there is, if
  /// the entries are not aligned, or if y is one column, whose stride cuSPARSE may ignore.
  template <Scalar T>
  bool multiply(View<T> p, Compressed<T> a, View<const T> y, const Storage& scratch) const {
    if (y.cols == 1 || !is_aligned(a)) return false;
    const DeviceScope scope{lane_.device};
    cusparseConstSpMatDescr_t rows = nullptr;
    check(cusparseCreateConstCsr(&rows, p.rows, y.rows, a.entries, a.offsets, a.indices, a.values,
                                 CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO,
                                 data_type<T>),
          "describe a batch");
    const Owned<cusparseConstSpMatDescr_t, cusparseDestroySpMat> owner{rows};
    const auto factor = describe(y), product = describe<T>(p);
    const T one = 1;
    const auto call = [&](auto function, auto last) {
      check(function(handle_.get(), CUSPARSE_OPERATION_NON_TRANSPOSE,
                     CUSPARSE_OPERATION_NON_TRANSPOSE, &one, rows, factor.get(), &one,
                     product.get(), data_type<T>, CUSPARSE_SPMM_CSR_ALG3, last),
            "multiply");
    };
    std::size_t wanted = 0;
    call(cusparseSpMM_bufferSize, &wanted);
    if (std::cmp_greater(wanted, scratch.bytes())) return false;
    call(cusparseSpMM, scratch.data());
    return true;
  }

  /// The scratch that cuSPARSE asks for to transpose so many entries. It reads none of its arrays
  /// for that, but may refuse null ones, so it is given `any`, which is device memory.
  template <Scalar T>
  Index transposition_bytes(Shape shape, Index entries, void* any) const {
    if (entries == 0) return 0;
    auto* const indices = static_cast<SparseIndex*>(any);
    std::size_t wanted = 0;
    check(cusparseCsr2cscEx2_bufferSize(handle_.get(), shape.rows, shape.cols, entries, any,
                                        indices, indices, any, indices, indices, data_type<T>,
                                        CUSPARSE_ACTION_NUMERIC, CUSPARSE_INDEX_BASE_ZERO,
                                        CUSPARSE_CSR2CSC_ALG1, &wanted),
          "size its scratch");
    return static_cast<Index>(wanted);
  }

  /// The same entries compressed along their other axis, which has `width` lines, in `arena`.
  template <Scalar T>
  Compressed<T> transpose(Compressed<T> a, Index width, Arena& arena, Arena scratch) const {
    const DeviceScope scope{lane_.device};
    auto* const offsets = arena.take<SparseIndex>(width + 1);
    auto* const indices = arena.take<SparseIndex>(a.entries);
    auto* const values = arena.take<T>(a.entries);
    const Compressed<T> result{width, a.entries, offsets, indices, values};
    if (a.entries == 0) {
      lane_.clear(offsets, (width + 1) * size_of<SparseIndex>);
      return result;
    }
    if (!is_aligned(a)) {
      a.indices = copied(a.indices, a.entries, scratch);
      a.values = copied(a.values, a.entries, scratch);
    }
    const Index wanted = transposition_bytes<T>({a.lines, width}, a.entries, offsets);
    check(cusparseCsr2cscEx2(handle_.get(), a.lines, width, a.entries, a.values, a.offsets,
                             a.indices, values, offsets, indices, data_type<T>,
                             CUSPARSE_ACTION_NUMERIC, CUSPARSE_INDEX_BASE_ZERO,
                             CUSPARSE_CSR2CSC_ALG1, scratch.take<char>(wanted)),
          "transpose a batch");
    return result;
  }

 private:
  using DenseDescription = Owned<cusparseDnMatDescr_t, cusparseDestroyDnMat>;

  /// Before CUDA 13.1, cuSPARSE needs arrays that are aligned to 16 bytes (CUSPARSE-2380). A batch
  /// in the application's own memory may begin anywhere.
  template <Scalar T>
  static bool is_aligned(Compressed<T> a) {
    return reinterpret_cast<std::uintptr_t>(a.indices) % 16 == 0 &&
           reinterpret_cast<std::uintptr_t>(a.values) % 16 == 0;
  }

  template <Plain Value>
  const Value* copied(const Value* values, Index count, Arena& arena) const {
    auto* const copy = arena.take<Value>(count);
    copy_bytes(lane_.stream, copy, values, count * size_of<Value>, cudaMemcpyDeviceToDevice);
    return copy;
  }

  template <Scalar T>
  static DenseDescription describe(View<const T> rows) {
    cusparseDnMatDescr_t description = nullptr;
    check(cusparseCreateDnMat(&description, rows.rows, rows.cols, rows.row_stride,
                              const_cast<T*>(rows.data), data_type<T>, CUSPARSE_ORDER_ROW),
          "describe a factor");
    return DenseDescription{description};
  }

  DeviceStream lane_;
  Owned<cusparseHandle_t, cusparseDestroy> handle_;
  int version_ = 0;
};

}  // namespace dnmf::detail::gpu
