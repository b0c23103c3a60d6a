// A stand-in for cuBLAS: plain loops behind the real library's checks.

#include <cublas_v2.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "doppio/core/data_type.h"

struct cublasContext {
  int device = 0;
  cudaStream_t stream = nullptr;
  void* workspace = nullptr;
};

namespace {

// A batch of column-major matrices, each of which is `rows` by `columns` after its operation.
struct Operand {
  int64_t stored_rows() const { return op == CUBLAS_OP_N ? rows : columns; }
  int64_t stored_columns() const { return op == CUBLAS_OP_N ? columns : rows; }
  bool is_valid() const {
    return rows >= 0 && columns >= 0 && leading >= std::max<int64_t>(1, stored_rows());
  }

  template <class T>
  T& At(int64_t item, int64_t row, int64_t column) const {
    const int64_t offset = op == CUBLAS_OP_N ? row + column * leading : column + row * leading;
    return static_cast<T*>(const_cast<void*>(data))[item * stride + offset];
  }

  template <class T>
  void Declare(int64_t item, bool is_write) const {
    for (int64_t j = 0; j < stored_columns(); ++j) {
      cuda_sim::Access(static_cast<const T*>(data) + item * stride + j * leading,
                       stored_rows() * sizeof(T), is_write);
    }
  }

  const void* data;
  cublasOperation_t op;
  int64_t rows;
  int64_t columns;
  int64_t leading;
  int64_t stride;
};

struct Product {
  Operand a;
  Operand b;
  Operand c;
  int64_t batch;
};

template <class T>
void Enqueue(const cublasContext& handle, const Product& product, const void* alpha,
             const void* beta) {
  using S = doppio::ComputeType<T>;
  const S scale = *static_cast<const S*>(alpha);
  const S keep = *static_cast<const S*>(beta);
  cuda_sim::Enqueue(handle.stream, [product, scale, keep, workspace = handle.workspace] {
    cuda_sim::Access(workspace, 1, true);  // so that two streams that share it race
    const auto& [a, b, c, batch] = product;
    for (int64_t item = 0; item < batch; ++item) {
      a.Declare<T>(item, false);
      b.Declare<T>(item, false);
      if (keep != 0) c.Declare<T>(item, false);
      c.Declare<T>(item, true);
      for (int64_t j = 0; j < c.columns; ++j) {
        for (int64_t i = 0; i < c.rows; ++i) {
          double sum = 0;
          for (int64_t k = 0; k < a.columns; ++k) {
            sum += S{a.At<T>(item, i, k)} * S{b.At<T>(item, k, j)};
          }
          T& result = c.At<T>(item, i, j);
          result = doppio::Convert<T>(scale * sum + (keep != 0 ? keep * S{result} : 0));
        }
      }
    }
  });
}

// For mistakes that the real library would not report.
void Require(bool condition, const char* fault) {
  if (condition) return;
  std::fprintf(stderr, "cuda_sim: cuBLAS: %s\n", fault);
  std::abort();
}

int CurrentDevice() {
  int device = 0;
  cudaGetDevice(&device);
  return device;
}

}  // namespace

const char* cublasGetStatusString(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS:
      return "success";
    case CUBLAS_STATUS_NOT_INITIALIZED:
      return "there is no handle";
    case CUBLAS_STATUS_INVALID_VALUE:
      return "a size or a leading dimension is invalid";
    default:
      return "these types are not supported";
  }
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  *handle = new cublasContext{.device = CurrentDevice()};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  if (!handle) return CUBLAS_STATUS_NOT_INITIALIZED;
  delete handle;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  if (!handle) return CUBLAS_STATUS_NOT_INITIALIZED;
  handle->stream = stream;
  handle->workspace = nullptr;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
  if (!handle) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (reinterpret_cast<uintptr_t>(workspace) % 256 != 0) return CUBLAS_STATUS_INVALID_VALUE;
  handle->workspace = bytes > 0 ? workspace : nullptr;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t /*mode*/) {
  return handle ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int64_t m, int64_t n,
    int64_t k, const void* alpha, const void* a, cudaDataType a_type, int64_t lda,
    long long a_stride, const void* b, cudaDataType b_type, int64_t ldb, long long b_stride,
    const void* beta, void* c, cudaDataType c_type, int64_t ldc, long long c_stride, int64_t batch,
    cublasComputeType_t compute_type, cublasGemmAlgo_t /*algorithm*/) {
  if (!handle) return CUBLAS_STATUS_NOT_INITIALIZED;
  Require(handle->stream != nullptr, "the handle is on the default stream");
  Require(handle->workspace != nullptr, "the handle has no workspace, and so may allocate one");
  Require(handle->device == CurrentDevice(), "the handle belongs to another device");
  const Product product = {{a, a_op, m, k, lda, a_stride},
                           {b, b_op, k, n, ldb, b_stride},
                           {c, CUBLAS_OP_N, m, n, ldc, c_stride},
                           batch};
  if (!product.a.is_valid() || !product.b.is_valid() || !product.c.is_valid() || batch < 0) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  if (a_type != c_type || b_type != c_type ||
      compute_type != (c_type == CUDA_R_64F ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  Require(batch < 2 || c_stride >= (n - 1) * ldc + m, "the results of a batch overlap");
  const auto enqueue = c_type == CUDA_R_64F   ? Enqueue<double>
                       : c_type == CUDA_R_32F ? Enqueue<float>
                       : c_type == CUDA_R_16F ? Enqueue<doppio::Half>
                                              : Enqueue<doppio::BFloat16>;
  enqueue(*handle, product, alpha, beta);
  return CUBLAS_STATUS_SUCCESS;
}
