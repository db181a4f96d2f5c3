// One lane's stream, scratch memory and library handles, and the calls of cuBLAS.
#pragma once

#include <dnmf/cuda/cusparse.hpp>
#include <dnmf/cuda/stream_queue.hpp>

#include <cublas_v2.h>

#include <optional>

namespace dnmf::detail::gpu {

inline void check(cublasStatus_t code, const char* task) {
  if (code != CUBLAS_STATUS_SUCCESS) {
    fail("cuBLAS failed to ", task, ": ", cublasGetStatusString(code));
  }
}

/// How a matrix product is stored and computed.
struct ProductMode {
  bool adds = true;   ///< to what the result holds
  bool tf32 = false;  ///< whether float operands may be rounded for tensor cores
};

class Lane : public DeviceStream {
 public:
  Lane(StreamQueue& queue, int lane, const DeviceSizes& sizes, TileExtent tile, bool allows_tf32)
      : DeviceStream(queue, lane),
        number(lane),
        tf32(allows_tf32),
        workspace_(queue.allocate(sizes.plan.workspace)) {
    const DeviceScope scope{device};
    cublasHandle_t blas = nullptr;
    check(cublasCreate(&blas), "start");
    blas_.reset(blas);
    // In this order: setting the stream drops the workspace. Streams that shared one would not
    // give the same bits each time.
    check(cublasSetStream(blas, stream), "take a stream");
    check(cublasSetWorkspace(blas, workspace_.data(), workspace_.bytes()), "take its workspace");
    if (sizes.work.sparse) cusparse.emplace(*this);
    const double sorting = cusparse ? transposition_bytes(sizes, tile) : 0;
    scratch = queue.allocate(static_cast<Index>(sizes.scratch_bytes(tile, sorting)));
  }

  int number;
  bool tf32;                         ///< whether products with A may use it
  Storage scratch;                   ///< anyone's, for the length of one call
  std::optional<Cusparse> cusparse;  ///< where A is sparse

  /// c += a·b, or c ← a·b, in any orientations. Both a and b are in bf16, or neither is.
  template <Scalar T>
  void multiply(View<T> c, DenseTile<T> a, DenseTile<T> b, ProductMode mode = {}) const {
    if (c.rows == 0 || c.cols == 0 || a.cols == 0) return;
    if (!DenseTile<T>::of(c).transposed().is_row_major()) {  // cuBLAS writes columns
      c = c.transposed();
      a = std::exchange(b, a.transposed()).transposed();
    }
    const auto [operation_a, lead_a] = as_columns(a);
    const auto [operation_b, lead_b] = as_columns(b);
    const T one = 1, kept = mode.adds ? 1 : 0;
    const cudaDataType stored = a.is_bf16 ? CUDA_R_16BF : data_type<T>;
    const auto single = mode.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    const DeviceScope scope{device};
    check(cublasGemmEx_64(blas_.get(), operation_a, operation_b, c.rows, c.cols, a.cols, &one,
                          a.data, stored, lead_a, b.data, stored, lead_b, &kept, c.data,
                          data_type<T>, std::max(c.col_stride, c.rows),
                          sizeof(T) == 4 ? single : CUBLAS_COMPUTE_64F, CUBLAS_GEMM_DEFAULT),
          "multiply");
  }

 private:
  /// The plan could only estimate this.
  Index transposition_bytes(const DeviceSizes& sizes, TileExtent tile) const {
    const auto ask = sizes.work.scalar_bytes == 4 ? &Cusparse::transposition_bytes<float>
                                                  : &Cusparse::transposition_bytes<double>;
    const Shape shape{static_cast<Index>(tile.rows), static_cast<Index>(tile.cols)};
    const auto entries = std::min(static_cast<Index>(tile.entries), shape.size());
    // A source may give its batches compressed along either axis.
    return std::max((*cusparse.*ask)(shape, entries, workspace_.data()),
                    (*cusparse.*ask)(shape.transposed(), entries, workspace_.data()));
  }

  /// The operation and the leading dimension that present a matrix to cuBLAS.
  template <Scalar T>
  static std::pair<cublasOperation_t, Index> as_columns(DenseTile<T> a) {
    if (a.is_row_major()) return {CUBLAS_OP_T, std::max(a.row_stride, a.cols)};
    return {CUBLAS_OP_N, std::max(a.col_stride, a.rows)};
  }

  Storage workspace_;
  Owned<cublasHandle_t, cublasDestroy> blas_;
};

}  // namespace dnmf::detail::gpu
