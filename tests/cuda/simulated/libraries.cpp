// The calls of cuBLAS and cuSPARSE that the backend makes, as plain loops behind their rules.
#include "inside.hpp"

#include <cublas_v2.h>
#include <cusparse.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

using namespace simulated;

namespace {

Index bytes_of(cudaDataType type) { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }

/// Lines of `length` entries, `lead` apart.
struct Lines {
  const void* data;
  cudaDataType type;
  Index count;
  Index length;
  Index lead;

  void check() const {
    require(count > 0 && length > 0, "a library is given an empty matrix");
    require(lead >= length, "a leading dimension is too small");
    require(reinterpret_cast<std::uintptr_t>(data) % bytes_of(type) == 0, "a matrix is misaligned");
    require_on_device(data, ((count - 1) * lead + length) * bytes_of(type));
  }

  double operator()(Index line, Index index) const {
    const Index at = line * lead + index;
    if (type == CUDA_R_64F) return static_cast<const double*>(data)[at];
    if (type == CUDA_R_32F) return static_cast<const float*>(data)[at];
    return std::bit_cast<float>(std::uint32_t{static_cast<const std::uint16_t*>(data)[at]} << 16U);
  }

  void set(Index line, Index index, double value) const {
    const Index at = line * lead + index;
    if (type == CUDA_R_64F) {
      static_cast<double*>(const_cast<void*>(data))[at] = value;
    } else {
      static_cast<float*>(const_cast<void*>(data))[at] = static_cast<float>(value);
    }
  }

  /// With a beta of 0 the old value is not read.
  void update(Index line, Index index, double product, double beta) const {
    set(line, index, product + (beta == 0 ? 0 : beta * (*this)(line, index)));
  }

  /// Row-major, after any transposition and any rounding to TF32.
  std::vector<double> gathered(bool transposed, bool tf32) const {
    std::vector<double> values(count * length);
    for (Index line = 0; line < count; ++line) {
      for (Index index = 0; index < length; ++index) {
        const double value = (*this)(line, index);
        const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
        values[transposed ? index * count + line : line * length + index] =
            tf32 ? std::bit_cast<float>((bits + 0x1000U) & ~0x1fffU) : value;
      }
    }
    return values;
  }
};

double scalar(const void* value, cudaDataType type) { return Lines{value, type}(0, 0); }

/// A library leaves anything in its scratch.
void scribble(void* scratch, Index bytes) {
  std::memset(scratch, 0xff, std::min<Index>(bytes, 4096));
}

/// Before CUDA 13.1, by its release notes, cuSPARSE needs aligned arrays (CUSPARSE-2380) and its
/// repeatable product is not repeatable (CUSPARSE-2612).
bool has_known_faults() { return state.settings.cusparse_version < 12700; }

void require_aligned(std::initializer_list<const void*> arrays) {
  for (const void* array : arrays) {
    require(!has_known_faults() || reinterpret_cast<std::uintptr_t>(array) % 16 == 0,
            "this cuSPARSE needs arrays that are aligned to 16 bytes");
  }
}

struct Rows {
  Index rows;
  Index cols;
  Index entries;
  const int* offsets;
  const int* indices;
  Lines values;

  void check() const {
    require(entries > 0, "cuSPARSE is given no entries");
    require_on_device(offsets, 4 * (rows + 1));
    require_on_device(indices, 4 * entries);
    values.check();
    require_aligned({offsets, indices, values.data});
  }

  void check_contents() const {
    require(
        offsets[0] == 0 && offsets[rows] == entries && std::is_sorted(offsets, offsets + rows + 1),
        "offsets don't rise from 0 to the number of entries");
    require(std::all_of(indices, indices + entries, [&](int j) { return j >= 0 && j < cols; }),
            "a sparse index is out of range");
  }
};

/// A handle belongs to the device that was current when it was made.
bool is_current(int device, cudaStream_t stream) {
  return device == current_device && device == device_of(stream);
}

Index sorting_bytes(Index rows, Index cols, Index entries) {
  return state.settings.sorting_bytes * entries + 4 * (rows + cols);
}

}  // namespace

struct cublasContext {
  int device = current_device;
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
  Index workspace_bytes = 0;
};

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {handle->device, stream};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, std::size_t bytes) {
  require(reinterpret_cast<std::uintptr_t>(workspace) % 256 == 0 && bytes >= 16 * 1024,
          "cuBLAS needs a workspace of 16 KiB or more, aligned to 256 bytes");
  require_on_device(workspace, bytes);
  *handle = {handle->device, handle->stream, workspace, static_cast<Index>(bytes)};
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t /*code*/) { return "execution failed"; }

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t turn_a,
                               cublasOperation_t turn_b, Index m, Index n, Index k,
                               const void* alpha, const void* a, cudaDataType a_type, Index lead_a,
                               const void* b, cudaDataType b_type, Index lead_b, const void* beta,
                               void* c, cudaDataType c_type, Index lead_c,
                               cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  require(handle->workspace != nullptr, "a cuBLAS handle has no workspace of its own");
  const bool tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32, wide = compute == CUBLAS_COMPUTE_64F;
  require(a_type == b_type && c_type == (wide ? CUDA_R_64F : CUDA_R_32F) &&
              (a_type == c_type || (a_type == CUDA_R_16BF && compute == CUBLAS_COMPUTE_32F)),
          "cuBLAS has no product of these types");
  const bool plain_a = turn_a == CUBLAS_OP_N, plain_b = turn_b == CUBLAS_OP_N;
  const Lines left{a, a_type, plain_a ? k : m, plain_a ? m : k, lead_a};
  const Lines right{b, b_type, plain_b ? n : k, plain_b ? k : n, lead_b};
  const Lines result{c, c_type, n, m, lead_c};
  for (const Lines& matrix : {left, right, result}) matrix.check();
  if (!is_current(handle->device, handle->stream)) return CUBLAS_STATUS_EXECUTION_FAILED;
  ++state.counters.products;
  // Tensor cores truncate as they accumulate, so their sums fall short.
  const double share = tf32 || a_type == CUDA_R_16BF ? 1 - state.settings.tensor_bias : 1;
  const auto multiply = [=, scale = share * scalar(alpha, c_type), kept = scalar(beta, c_type)] {
    const auto rows = left.gathered(plain_a, tf32), cols = right.gathered(!plain_b, tf32);
    for (Index j = 0; j < n; ++j) {
      for (Index i = 0; i < m; ++i) {
        const double dot = std::inner_product(&rows[i * k], &rows[i * k] + k, &cols[j * k], 0.0);
        result.update(j, i, scale * dot, kept);
      }
    }
  };
  return enqueue(handle->stream, multiply) == cudaSuccess ? CUBLAS_STATUS_SUCCESS
                                                          : CUBLAS_STATUS_EXECUTION_FAILED;
}

struct cusparseContext {
  int device = current_device;
  cudaStream_t stream = nullptr;

  cusparseStatus_t run(std::function<void()> work) const {
    if (!is_current(device, stream)) return CUSPARSE_STATUS_EXECUTION_FAILED;
    return enqueue(stream, std::move(work)) == cudaSuccess ? CUSPARSE_STATUS_SUCCESS
                                                           : CUSPARSE_STATUS_EXECUTION_FAILED;
  }
};

struct cusparseSpMatDescr : Rows {};
struct cusparseDnMatDescr : Lines {};

cusparseStatus_t cusparseCreate(cusparseHandle_t* handle) {
  *handle = new cusparseContext;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseDestroy(cusparseHandle_t handle) {
  delete handle;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseGetVersion(cusparseHandle_t /*handle*/, int* version) {
  *version = state.settings.cusparse_version;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseSetStream(cusparseHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUSPARSE_STATUS_SUCCESS;
}

const char* cusparseGetErrorString(cusparseStatus_t /*code*/) { return "execution failed"; }

cusparseStatus_t cusparseCreateConstCsr(cusparseConstSpMatDescr_t* description, Index rows,
                                        Index cols, Index entries, const void* offsets,
                                        const void* indices, const void* values,
                                        cusparseIndexType_t offset_type,
                                        cusparseIndexType_t index_type, cusparseIndexBase_t base,
                                        cudaDataType type) {
  require(offset_type == CUSPARSE_INDEX_32I && index_type == offset_type &&
              base == CUSPARSE_INDEX_BASE_ZERO,
          "only 32-bit indices from 0 are simulated");
  *description = new cusparseSpMatDescr{{rows, cols, entries, static_cast<const int*>(offsets),
                                         static_cast<const int*>(indices),
                                         Lines{values, type, 1, entries, entries}}};
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseDestroySpMat(cusparseConstSpMatDescr_t description) {
  delete description;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseCreateDnMat(cusparseDnMatDescr_t* description, Index rows, Index cols,
                                     Index lead, void* values, cudaDataType type,
                                     cusparseOrder_t order) {
  require(order == CUSPARSE_ORDER_ROW, "only row-major factors are simulated");
  // The stride of a single column has been seen to be ignored (Ginkgo's pull request 1322).
  *description = new cusparseDnMatDescr{{values, type, rows, cols, cols == 1 ? 1 : lead}};
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseDestroyDnMat(cusparseConstDnMatDescr_t description) {
  delete description;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseSpMM_bufferSize(cusparseHandle_t /*handle*/, cusparseOperation_t turn_a,
                                         cusparseOperation_t turn_b, const void* /*alpha*/,
                                         cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b,
                                         const void* /*beta*/, cusparseDnMatDescr_t c,
                                         cudaDataType type, cusparseSpMMAlg_t algorithm,
                                         std::size_t* bytes) {
  require(algorithm == CUSPARSE_SPMM_CSR_ALG3 && turn_a == CUSPARSE_OPERATION_NON_TRANSPOSE &&
              turn_b == turn_a,
          "a sparse product is repeatable only by ALG3, which transposes nothing");
  require(a->rows == c->count && a->cols == b->count && b->length == c->length,
          "the sizes in a sparse product don't match");
  require(a->values.type == type && b->type == type && c->type == type, "mixed types");
  *bytes = state.settings.greedy_cusparse ? Index{1} << 50 : 256 + a->entries;
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseSpMM(cusparseHandle_t handle, cusparseOperation_t turn_a,
                              cusparseOperation_t turn_b, const void* alpha,
                              cusparseConstSpMatDescr_t a, cusparseConstDnMatDescr_t b,
                              const void* beta, cusparseDnMatDescr_t c, cudaDataType type,
                              cusparseSpMMAlg_t algorithm, void* scratch) {
  std::size_t bytes = 0;
  cusparseSpMM_bufferSize(handle, turn_a, turn_b, alpha, a, b, beta, c, type, algorithm, &bytes);
  require_on_device(scratch, bytes);
  a->check(), b->check(), c->check();
  require_aligned({b->data, c->data, scratch});
  // CUDA 13.1.0 has a fault with many columns (CUSPARSE-2301). Its notes don't say how many.
  require(has_known_faults() || state.settings.cusparse_version >= 12703,
          "this cuSPARSE's product may go wrong");
  ++state.counters.products;
  return handle->run(
      [=, a = *a, b = *b, c = *c, scale = scalar(alpha, type), kept = scalar(beta, type)] {
        a.check_contents();
        scribble(scratch, bytes);
        for (Index i = 0; i < a.rows; ++i) {
          std::vector<Index> order(a.offsets[i + 1] - a.offsets[i]);
          std::iota(order.begin(), order.end(), a.offsets[i]);
          if (has_known_faults()) std::ranges::shuffle(order, state.random);
          for (Index l = 0; l < c.length; ++l) {
            c.update(i, l, 0, kept);
            for (const Index e : order) {
              c.update(i, l, scale * a.values(0, e) * b(a.indices[e], l), 1);
            }
          }
        }
      });
}

cusparseStatus_t cusparseCsr2cscEx2_bufferSize(cusparseHandle_t, int rows, int cols, int entries,
                                               const void*, const int*, const int*, void*, int*,
                                               int*, cudaDataType, cusparseAction_t,
                                               cusparseIndexBase_t, cusparseCsr2CscAlg_t,
                                               std::size_t* bytes) {
  *bytes = sorting_bytes(rows, cols, entries);
  return CUSPARSE_STATUS_SUCCESS;
}

cusparseStatus_t cusparseCsr2cscEx2(cusparseHandle_t handle, int rows, int cols, int entries,
                                    const void* values, const int* offsets, const int* indices,
                                    void* new_values, int* new_offsets, int* new_indices,
                                    cudaDataType type, cusparseAction_t action,
                                    cusparseIndexBase_t base, cusparseCsr2CscAlg_t /*algorithm*/,
                                    void* scratch) {
  require(action == CUSPARSE_ACTION_NUMERIC && base == CUSPARSE_INDEX_BASE_ZERO,
          "only a transposition of values, with indices from 0, is simulated");
  const Rows from{rows, cols, entries, offsets, indices, {values, type, 1, entries, entries}};
  const Rows to{cols,        rows,        entries,
                new_offsets, new_indices, {new_values, type, 1, entries, entries}};
  from.check(), to.check();
  require_aligned({scratch});
  require_on_device(scratch, sorting_bytes(rows, cols, entries));
  return handle->run([=] {
    from.check_contents();
    scribble(scratch, sorting_bytes(rows, cols, entries));
    std::vector<int> next(cols + 1);
    for (int e = 0; e < entries; ++e) ++next[indices[e] + 1];
    std::partial_sum(next.begin(), next.end(), next.begin());
    std::ranges::copy(next, new_offsets);
    for (int i = 0; i < rows; ++i) {
      for (int e = offsets[i]; e < offsets[i + 1]; ++e) {
        new_indices[next[indices[e]]] = i;
        to.values.set(0, next[indices[e]]++, from.values(0, e));
      }
    }
  });
}
