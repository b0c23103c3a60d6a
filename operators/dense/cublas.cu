// cuBLAS takes a tenth of a second to load, so a program is not linked to it.

#include <cublas_v2.h>
#include <dlfcn.h>

#include <map>
#include <memory>
#include <mutex>

#include "doppio/core/cuda/launch.cuh"
#include "doppio/operators/dense/cublas.cuh"
#include "doppio/utils/error.h"

namespace doppio {
namespace {

#ifdef __CUDACC__
// In two steps, as some of the header's names are macros for versioned ones.
#define DOPPIO_TEXT_OF(name) #name
#define DOPPIO_TEXT(name) DOPPIO_TEXT_OF(name)
#define DOPPIO_CUBLAS(name) reinterpret_cast<decltype(&name)>(FindInCublas(DOPPIO_TEXT(name)))

void* FindInCublas(const char* name) {
  void* library = dlopen("libcublas.so." DOPPIO_TEXT(CUBLAS_VER_MAJOR), RTLD_LAZY);
  void* function = library ? dlsym(library, name) : nullptr;
  DOPPIO_ENFORCE(function, "this product needs cuBLAS, which could not be loaded: {}",
                 static_cast<const char*>(dlerror()));
  return function;
}
#else
#define DOPPIO_CUBLAS(name) &name
#endif

struct Cublas {
  decltype(&cublasGetStatusString) describe = DOPPIO_CUBLAS(cublasGetStatusString);
  decltype(&cublasCreate) create = DOPPIO_CUBLAS(cublasCreate);
  decltype(&cublasDestroy) destroy = DOPPIO_CUBLAS(cublasDestroy);
  decltype(&cublasSetStream) set_stream = DOPPIO_CUBLAS(cublasSetStream);
  decltype(&cublasSetWorkspace) set_workspace = DOPPIO_CUBLAS(cublasSetWorkspace);
  decltype(&cublasSetMathMode) set_math_mode = DOPPIO_CUBLAS(cublasSetMathMode);
  decltype(&cublasGemmStridedBatchedEx_64) multiply = DOPPIO_CUBLAS(cublasGemmStridedBatchedEx_64);
};

const Cublas& TheCublas() {
  static const Cublas kCublas;
  return kCublas;
}

void CheckCublas(cublasStatus_t status, const char* doing) {
  DOPPIO_ENFORCE(status == CUBLAS_STATUS_SUCCESS, "cuBLAS failed while {}: {}", doing,
                 TheCublas().describe(status));
}

// A handle on one stream of the current device. With a workspace of its own it allocates nothing
// while a graph is captured, and streams that run at once give the same bits as one does.
class Handle {
 public:
  Handle(Device device, cudaStream_t stream) : workspace_(Allocate(device, kWorkspaceBytes)) {
    const Cublas& cublas = TheCublas();
    cublasHandle_t made = nullptr;
    CheckCublas(cublas.create(&made), "making a handle");
    handle_.reset(made, cublas.destroy);
    // In this order, as choosing a stream resets the workspace.
    CheckCublas(cublas.set_stream(made, stream), "choosing a stream");
    CheckCublas(cublas.set_workspace(made, workspace_.get(), kWorkspaceBytes),
                "setting the workspace");
    // The default mode does not round float to TF32. The flag keeps partial sums of 16-bit
    // products in float.
    const auto mode = static_cast<cublasMath_t>(CUBLAS_DEFAULT_MATH |
                                                CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    CheckCublas(cublas.set_math_mode(made, mode), "choosing the precision");
  }

  cublasHandle_t get() const { return handle_.get(); }

 private:
  // What NVIDIA recommends for Hopper.
  static constexpr int64_t kWorkspaceBytes = 32 << 20;

  std::shared_ptr<void> workspace_;
  std::shared_ptr<cublasContext> handle_;
};

// Makes `device` current, and returns the handle of this thread's stream on it.
cublasHandle_t UseCublas(Device device) {
  // Handles last as long as streams do. A thread takes the lock only when its stream changes.
  static std::mutex mutex;
  static auto& handles = *new std::map<cudaStream_t, Handle>;
  thread_local std::pair<cudaStream_t, cublasHandle_t> latest;
  const cudaStream_t stream = UseDevice(device);
  if (latest.first != stream) {
    const std::lock_guard lock(mutex);
    latest = {stream, handles.try_emplace(stream, device, stream).first->second.get()};
  }
  return latest.second;
}

cudaDataType CudaType(DataType dtype) {
  switch (dtype) {
    case DataType::kFloat16:
      return CUDA_R_16F;
    case DataType::kBFloat16:
      return CUDA_R_16BF;
    case DataType::kDouble:
      return CUDA_R_64F;
    default:
      return CUDA_R_32F;
  }
}

// The transpose of a factor, in the column-major terms of cuBLAS.
struct ColumnMajor {
  ColumnMajor(const GemmFactor& factor, int64_t columns) {
    // Both strides of a vector may be 1, and only one of them is then a valid leading dimension.
    const bool has_rows = factor.column_stride == 1 && factor.row_stride >= columns;
    operation = has_rows ? CUBLAS_OP_N : CUBLAS_OP_T;
    leading = has_rows ? factor.row_stride : factor.column_stride;
  }

  cublasOperation_t operation;
  int64_t leading;
};

}  // namespace

void MultiplyWithCublas(Device device, const Gemm& gemm, bool adds) {
  // The scale factors have the type of the computation. With a beta of 0, c is not read.
  static constexpr float kFloats[] = {0, 1};
  static constexpr double kDoubles[] = {0, 1};
  const bool is_double = gemm.dtype == DataType::kDouble;
  const auto scale = [&](bool one) -> const void* {
    return is_double ? static_cast<const void*>(kDoubles + one) : kFloats + one;
  };
  const cudaDataType type = CudaType(gemm.dtype);
  // A row-major c = a * b is the column-major transpose(c) = transpose(b) * transpose(a).
  const ColumnMajor a(gemm.a, gemm.k);
  const ColumnMajor b(gemm.b, gemm.n);
  CheckCublas(
      TheCublas().multiply(
          UseCublas(device), b.operation, a.operation, gemm.n, gemm.m, gemm.k, scale(true),
          gemm.b.data, type, b.leading, gemm.b.batch_stride, gemm.a.data, type, a.leading,
          gemm.a.batch_stride, scale(adds), gemm.c, type, gemm.n, gemm.c_batch_stride, gemm.batch,
          is_double ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
      "multiplying matrices");
}

}  // namespace doppio
