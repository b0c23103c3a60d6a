// A stand-in for cuDNN: plain loops behind the real library's checks.

#include <cudnn.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

// Depth, height and width. A 2-D image has a depth of 1.
using Triple = std::array<int64_t, 3>;

Triple Spatial(const int* values, int axes, int64_t otherwise) {
  return {axes == 3 ? values[0] : otherwise, values[axes - 2], values[axes - 1]};
}

bool AllAtLeast(int least, const int* values, int count) {
  return std::all_of(values, values + count, [&](int value) { return value >= least; });
}

struct Layout {
  int64_t pixels() const { return size[0] * size[1] * size[2]; }
  int64_t numel() const { return batch * channels * pixels(); }
  // Layouts are packed, so pixels are evenly spaced.
  int64_t At(int64_t n, int64_t c, int64_t pixel) const {
    return n * channels * pixels() + (channels_last ? pixel * channels + c : c * pixels() + pixel);
  }
  void Declare(const void* data, bool is_write) const {
    cuda_sim::Access(data, numel() * sizeof(float), is_write);
  }

  int axes = 0;
  int64_t batch = 0;
  int64_t channels = 0;
  Triple size = {};
  bool channels_last = false;
};

struct Slider {
  bool Gives(const Layout& x, const Triple& kernel, const Layout& y) const {
    for (int i = 0; i < 3; ++i) {
      const int64_t room = x.size[i] + 2 * pad[i] - (kernel[i] - 1) * dilation[i] - 1;
      if (room < 0 || y.size[i] != room / stride[i] + 1) return false;
    }
    return x.batch == y.batch && x.axes == axes && y.axes == axes;
  }

  // Calls visit(output pixel, input pixel, tap) wherever a window meets the image.
  template <class Visit>
  void Slide(const Layout& x, const Triple& kernel, const Layout& y, const Visit& visit) const {
    const int64_t taps = kernel[0] * kernel[1] * kernel[2];
    for (int64_t out = 0; out < y.pixels(); ++out) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        int64_t in = 0, step = 1, rest = out, rest_of_tap = tap;
        bool inside = true;
        for (int i = 2; i >= 0; --i) {
          const int64_t at =
              rest % y.size[i] * stride[i] - pad[i] + rest_of_tap % kernel[i] * dilation[i];
          inside = inside && at >= 0 && at < x.size[i];
          in += at * step;
          step *= x.size[i];
          rest /= y.size[i];
          rest_of_tap /= kernel[i];
        }
        if (inside) visit(out, in, tap);
      }
    }
  }

  int axes = 0;
  Triple pad = {};
  Triple stride = {};
  Triple dilation = {1, 1, 1};
};

}  // namespace

struct cudnnContext {
  int device = 0;
  cudaStream_t stream = nullptr;
};
struct cudnnTensorStruct : Layout {};
struct cudnnFilterStruct : Layout {};
struct cudnnConvolutionStruct : Slider {
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};
struct cudnnPoolingStruct : Slider {
  Triple kernel = {};
  cudnnPoolingMode_t mode = CUDNN_POOLING_MAX;
};
struct cudnnLRNStruct {
  int64_t size;
  double alpha, beta, bias;
};

namespace {

constexpr size_t kWorkspaceBytes = 512;

cudnnStatus_t Valid(bool is_valid) {
  return is_valid ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM;
}

template <class T>
cudnnStatus_t Create(T** made) {
  *made = new T();
  return CUDNN_STATUS_SUCCESS;
}

template <class T>
cudnnStatus_t Destroy(T* made) {
  delete made;
  return CUDNN_STATUS_SUCCESS;
}

// For mistakes that the real library would not report.
void Expect(bool condition, const char* fault) {
  if (condition) return;
  std::fprintf(stderr, "cuda_sim: cuDNN: %s\n", fault);
  std::abort();
}

cudnnStatus_t Describe(Layout& layout, int rank, const int* sizes, bool channels_last) {
  if (rank < 4 || rank > 5 || !AllAtLeast(1, sizes, rank)) return CUDNN_STATUS_BAD_PARAM;
  layout = {rank - 2, sizes[0], sizes[1], Spatial(sizes + 2, rank - 2, 1), channels_last};
  return CUDNN_STATUS_SUCCESS;
}

// Queues compute(from, to), which reads a whole tensor and writes another.
template <class Compute>
cudnnStatus_t Enqueue(cudnnHandle_t handle, const void* alpha, const void* beta,
                      const Layout& from_layout, const void* from, const Layout& to_layout,
                      void* to, const Compute& compute) {
  int device = 0;
  cudaGetDevice(&device);
  Expect(handle->stream != nullptr, "the handle is on the default stream");
  Expect(handle->device == device, "the handle belongs to another device");
  Expect(*static_cast<const float*>(alpha) == 1 && *static_cast<const float*>(beta) == 0,
         "only alpha = 1 and beta = 0 are simulated");
  cuda_sim::Enqueue(handle->stream, [=] {
    from_layout.Declare(from, false);
    to_layout.Declare(to, true);
    compute(static_cast<const float*>(from), static_cast<float*>(to));
  });
  return CUDNN_STATUS_SUCCESS;
}

struct Convolution {
  bool is_valid() const {
    return how.Gives(x, w.size, y) && w.axes == how.axes && x.channels == w.channels * how.groups &&
           y.channels == w.batch && w.batch % how.groups == 0;
  }

  // Going back, it reads `y` and writes `x`.
  cudnnStatus_t Run(bool back, cudnnHandle_t handle, const void* alpha, const void* beta,
                    const void* from, const void* filter, void* workspace, void* to) const {
    Expect(how.math == CUDNN_FMA_MATH, "the default math type rounds to TF32");
    return Enqueue(handle, alpha, beta, back ? y : x, from, back ? x : y, to,
                   [=, *this](const float* in, float* out) {
                     w.Declare(filter, false);
                     if (workspace) cuda_sim::Access(workspace, kWorkspaceBytes, true);
                     Compute(back, in, static_cast<const float*>(filter), out);
                   });
  }

  // The channels of one group are next to each other in these copies, so the inner loop is short.
  void Compute(bool back, const float* from, const float* filter, float* to) const {
    const Layout &source = back ? y : x, &target = back ? x : y;
    const int64_t reads = source.channels / how.groups, writes = target.channels / how.groups;
    std::vector<float> taps(w.numel());  // [tap, group, read channel, written channel]
    for (int64_t i = 0; i < w.numel(); ++i) {
      const int64_t written = i % writes, read = i / writes % reads;
      const int64_t first = i / writes / reads % how.groups * (w.batch / how.groups);
      const int64_t tap = i / writes / source.channels;
      taps[i] = filter[back ? w.At(first + read, written, tap) : w.At(first + written, read, tap)];
    }
    for (int64_t n = 0; n < x.batch; ++n) {
      std::vector<float> sums(target.pixels() * target.channels);
      how.Slide(x, w.size, y, [&](int64_t out, int64_t in, int64_t tap) {
        for (int64_t c = 0; c < source.channels; ++c) {
          const float value = from[source.At(n, c, back ? out : in)];
          const float* __restrict row = &taps[(tap * source.channels + c) * writes];
          float* __restrict sum = &sums[(back ? in : out) * target.channels + c / reads * writes];
#pragma GCC ivdep
          for (int64_t m = 0; m < writes; ++m) sum[m] += value * row[m];
        }
      });
      for (size_t i = 0; i < sums.size(); ++i)
        to[target.At(n, i % target.channels, i / target.channels)] = sums[i];
    }
  }

  Layout x, w, y;
  cudnnConvolutionStruct how;
};

void Pool(const cudnnPoolingStruct& how, const Layout& x, const float* from, const Layout& y,
          float* to) {
  const bool is_max = how.mode == CUDNN_POOLING_MAX;
  const int64_t planes = x.batch * x.channels;
  std::vector<double> totals(y.numel(), is_max ? -INFINITY : 0);
  std::vector<int64_t> counts(y.pixels());
  how.Slide(x, how.kernel, y, [&](int64_t out, int64_t in, int64_t) {
    ++counts[out];
    for (int64_t i = 0; i < planes; ++i) {
      const double value = from[x.At(i / x.channels, i % x.channels, in)];
      double& total = totals[out * planes + i];
      total = !is_max ? total + value : value > total || std::isnan(value) ? value : total;
    }
  });
  if (how.mode != CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING)
    std::ranges::fill(counts, is_max ? 1 : how.kernel[0] * how.kernel[1] * how.kernel[2]);
  for (int64_t i = 0; i < y.numel(); ++i) {
    to[y.At(i % planes / x.channels, i % x.channels, i / planes)] =
        static_cast<float>(totals[i] / counts[i / planes]);
  }
}

}  // namespace

const char* cudnnGetErrorString(cudnnStatus_t status) {
  return status == CUDNN_STATUS_BAD_PARAM       ? "CUDNN_STATUS_BAD_PARAM"
         : status == CUDNN_STATUS_NOT_SUPPORTED ? "CUDNN_STATUS_NOT_SUPPORTED"
                                                : "CUDNN_STATUS_SUCCESS";
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  Create(handle);
  return Valid(cudaGetDevice(&(*handle)->device) == cudaSuccess);
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

// clang-format off
cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* made) { return Create(made); }
cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* made) { return Create(made); }
cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* made) { return Create(made); }
cudnnStatus_t cudnnCreatePoolingDescriptor(cudnnPoolingDescriptor_t* made) { return Create(made); }
cudnnStatus_t cudnnCreateLRNDescriptor(cudnnLRNDescriptor_t* made) { return Create(made); }
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) { return Destroy(tensor); }
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filter) { return Destroy(filter); }
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t convolution) { return Destroy(convolution); }
cudnnStatus_t cudnnDestroyPoolingDescriptor(cudnnPoolingDescriptor_t pooling) { return Destroy(pooling); }
cudnnStatus_t cudnnDestroyLRNDescriptor(cudnnLRNDescriptor_t lrn) { return Destroy(lrn); }
// clang-format on

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t /*type*/,
                                         int rank, const int* sizes, const int* strides) {
  if (Describe(*tensor, rank, sizes, strides[1] == 1)) return CUDNN_STATUS_BAD_PARAM;
  int64_t step = tensor->At(0, 0, 1);
  for (int i = rank - 1; i >= 2; step *= sizes[i--])
    Expect(sizes[i] == 1 || strides[i] == step, "only packed tensors are simulated");
  Expect(strides[0] == tensor->At(1, 0, 0) && strides[1] == tensor->At(0, 1, 0),
         "only packed tensors are simulated");
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetFilterNdDescriptor(cudnnFilterDescriptor_t filter, cudnnDataType_t /*type*/,
                                         cudnnTensorFormat_t format, int rank, const int* sizes) {
  return Describe(*filter, rank, sizes, format == CUDNN_TENSOR_NHWC);
}

cudnnStatus_t cudnnSetConvolutionNdDescriptor(cudnnConvolutionDescriptor_t convolution, int axes,
                                              const int* pads, const int* strides,
                                              const int* dilations, cudnnConvolutionMode_t /*mode*/,
                                              cudnnDataType_t /*compute_type*/) {
  if (axes < 2 || axes > 3) return CUDNN_STATUS_NOT_SUPPORTED;
  static_cast<Slider&>(*convolution) = {axes, Spatial(pads, axes, 0), Spatial(strides, axes, 1),
                                        Spatial(dilations, axes, 1)};
  return Valid(AllAtLeast(0, pads, axes) && AllAtLeast(1, strides, axes) &&
               AllAtLeast(1, dilations, axes));
}

cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t convolution, int groups) {
  convolution->groups = groups;
  return Valid(groups > 0);
}

cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t convolution,
                                          cudnnMathType_t math) {
  convolution->math = math;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetPoolingNdDescriptor(cudnnPoolingDescriptor_t pooling, cudnnPoolingMode_t mode,
                                          cudnnNanPropagation_t /*nan*/, int axes,
                                          const int* kernel, const int* pads, const int* strides) {
  if (axes < 2 || axes > 3) return CUDNN_STATUS_NOT_SUPPORTED;
  *pooling = {
      {axes, Spatial(pads, axes, 0), Spatial(strides, axes, 1)}, Spatial(kernel, axes, 1), mode};
  return Valid(AllAtLeast(1, kernel, axes) && AllAtLeast(0, pads, axes) &&
               AllAtLeast(1, strides, axes));
}

cudnnStatus_t cudnnSetLRNDescriptor(cudnnLRNDescriptor_t lrn, unsigned size, double alpha,
                                    double beta, double bias) {
  *lrn = {size, alpha, beta, bias};
  return Valid(size >= 1 && size <= CUDNN_LRN_MAX_N && bias >= CUDNN_LRN_MIN_K &&
               beta >= CUDNN_LRN_MIN_BETA);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t /*handle*/, cudnnTensorDescriptor_t x_layout, cudnnFilterDescriptor_t w_layout,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t y_layout,
    cudnnConvolutionFwdAlgo_t algorithm, size_t* bytes) {
  const bool precomputes = algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM;
  if (precomputes && convolution->dilation != Triple{1, 1, 1}) return CUDNN_STATUS_NOT_SUPPORTED;
  *bytes = precomputes ? kWorkspaceBytes : 0;
  return Valid(Convolution{*x_layout, *w_layout, *y_layout, *convolution}.is_valid());
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(
    cudnnHandle_t handle, cudnnFilterDescriptor_t w_layout, cudnnTensorDescriptor_t y_layout,
    cudnnConvolutionDescriptor_t convolution, cudnnTensorDescriptor_t x_layout,
    cudnnConvolutionBwdDataAlgo_t /*algorithm*/, size_t* bytes) {
  return cudnnGetConvolutionForwardWorkspaceSize(handle, x_layout, w_layout, convolution, y_layout,
                                                 CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                                                 bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t x_layout, const void* x,
                                      cudnnFilterDescriptor_t w_layout, const void* w,
                                      cudnnConvolutionDescriptor_t convolution,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      size_t bytes, const void* beta,
                                      cudnnTensorDescriptor_t y_layout, void* y) {
  size_t needed = 0;
  const cudnnStatus_t status = cudnnGetConvolutionForwardWorkspaceSize(
      handle, x_layout, w_layout, convolution, y_layout, algorithm, &needed);
  if (status || bytes < needed) return status ? status : CUDNN_STATUS_BAD_PARAM;
  return Convolution{*x_layout, *w_layout, *y_layout, *convolution}.Run(
      false, handle, alpha, beta, x, w, needed ? workspace : nullptr, y);
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha,
                                           cudnnFilterDescriptor_t w_layout, const void* w,
                                           cudnnTensorDescriptor_t y_layout, const void* y,
                                           cudnnConvolutionDescriptor_t convolution,
                                           cudnnConvolutionBwdDataAlgo_t /*algorithm*/,
                                           void* workspace, size_t bytes, const void* beta,
                                           cudnnTensorDescriptor_t x_layout, void* x) {
  const Convolution work = {*x_layout, *w_layout, *y_layout, *convolution};
  if (!work.is_valid() || bytes < kWorkspaceBytes) return CUDNN_STATUS_BAD_PARAM;
  return work.Run(true, handle, alpha, beta, y, w, workspace, x);
}

cudnnStatus_t cudnnPoolingForward(cudnnHandle_t handle, cudnnPoolingDescriptor_t pooling,
                                  const void* alpha, cudnnTensorDescriptor_t x_layout,
                                  const void* x, const void* beta, cudnnTensorDescriptor_t y_layout,
                                  void* y) {
  const Layout in = *x_layout, out = *y_layout;
  if (!pooling->Gives(in, pooling->kernel, out) || in.channels != out.channels)
    return CUDNN_STATUS_BAD_PARAM;
  return Enqueue(
      handle, alpha, beta, in, x, out, y,
      [=, how = *pooling](const float* from, float* to) { Pool(how, in, from, out, to); });
}

cudnnStatus_t cudnnLRNCrossChannelForward(cudnnHandle_t handle, cudnnLRNDescriptor_t lrn,
                                          cudnnLRNMode_t /*mode*/, const void* alpha,
                                          cudnnTensorDescriptor_t x_layout, const void* x,
                                          const void* beta, cudnnTensorDescriptor_t y_layout,
                                          void* y) {
  const Layout in = *x_layout, out = *y_layout;
  if (in.batch != out.batch || in.channels != out.channels || in.size != out.size)
    return CUDNN_STATUS_BAD_PARAM;
  return Enqueue(handle, alpha, beta, in, x, out, y, [=, how = *lrn](const float* from, float* to) {
    for (int64_t i = 0; i < in.numel(); ++i) {
      const int64_t c = i % in.channels, pixel = i / in.channels % in.pixels();
      const int64_t n = i / in.channels / in.pixels(), first = c - (how.size - 1) / 2;
      double sum = 0;
      for (int64_t k = std::max<int64_t>(first, 0); k < std::min(first + how.size, in.channels);
           ++k)
        sum += std::pow(from[in.At(n, k, pixel)], 2);
      to[out.At(n, c, pixel)] = static_cast<float>(
          from[in.At(n, c, pixel)] / std::pow(how.bias + how.alpha / how.size * sum, how.beta));
    }
  });
}
