#include "doppio/operators/vision/cudnn.cuh"

#include <cudnn.h>
#include <dlfcn.h>

#include <algorithm>
#include <limits>
#include <map>
#include <mutex>
#include <vector>

#include "doppio/core/cuda/launch.cuh"
#include "doppio/utils/text.h"

// A function of cuDNN. The simulator links its own.
#ifdef __CUDACC__
#define DOPPIO_CUDNN(name)                                                         \
  [] {                                                                             \
    static const auto function = reinterpret_cast<decltype(&name)>(Symbol(#name)); \
    return function;                                                               \
  }()
#else
#define DOPPIO_CUDNN(name) name
#endif

#define DOPPIO_CALL(name, ...) Check(DOPPIO_CUDNN(name)(__VA_ARGS__), #name)

namespace doppio::vision {
namespace {

#ifdef __CUDACC__
void* Symbol(const char* name) {
  void* library = dlopen("libcudnn.so.9", RTLD_NOW | RTLD_LOCAL);
  void* symbol = library ? dlsym(library, name) : nullptr;
  DOPPIO_ENFORCE(symbol, "on a GPU it needs cuDNN 9: {}", Escape(dlerror()));
  return symbol;
}
#endif

void Check(cudnnStatus_t status, const char* function) {
  DOPPIO_ENFORCE(status == CUDNN_STATUS_SUCCESS, "{} failed: {}", function,
                 DOPPIO_CUDNN(cudnnGetErrorString)(status));
}

constexpr float kOne = 1, kZero = 0;

// Makes `device` current, and returns the handle of this thread's stream on it. Like the streams,
// handles last as long as the process.
cudnnHandle_t UseCudnn(Device device) {
  static std::mutex mutex;
  static auto& handles = *new std::map<cudaStream_t, cudnnHandle_t>;
  const cudaStream_t stream = UseDevice(device);
  const std::lock_guard lock(mutex);
  if (!handles.contains(stream)) {
    cudnnHandle_t handle = nullptr;
    DOPPIO_CALL(cudnnCreate, &handle);
    DOPPIO_CALL(cudnnSetStream, handle, stream);
    handles[stream] = handle;
  }
  return handles[stream];
}

// cuDNN has no images of one dimension.
Window AtLeast2D(Window window) {
  window.rank = std::max(window.rank, 2);
  return window;
}

std::vector<int> Ints(const Dims& values) { return {values.begin(), values.end()}; }

// cuDNN lists sizes in the order NCHW, whatever the strides are.
Dims ChannelsSecond(Dims values, bool channels_last) {
  if (!channels_last) return values;
  values.insert(1, values.back());
  return values.slice(0, values.size() - 1);
}

void RequireSmall(const Dims& shape) {
  DOPPIO_ENFORCE(Product(shape) <= std::numeric_limits<int>::max(),
                 "a tensor of {} is too large: cuDNN takes fewer than 2^31 elements", shape);
}

// Whether `axis.before` on both sides gives the windows of the axis.
bool IsSymmetric(const Axis& axis, bool transposed) {
  const int64_t room = (transposed ? axis.out : axis.in) + 2 * axis.before - axis.extent();
  return axis.before >= 0 && axis.before < axis.extent() && room >= 0 &&
         room / axis.stride + 1 == (transposed ? axis.in : axis.out);
}

}  // namespace

struct CudnnDescriptors {
  explicit CudnnDescriptors(const Window& window) {
    Describe(x, window.InputShape(), window.channels_last);
    Describe(y, window.OutputShape(), window.channels_last);
  }

  template <class Descriptor>
  using Owner = std::unique_ptr<std::remove_pointer_t<Descriptor>, cudnnStatus_t (*)(Descriptor)>;

  template <class Descriptor>
  static Owner<Descriptor> Make(cudnnStatus_t (*create)(Descriptor*),
                                cudnnStatus_t (*destroy)(Descriptor)) {
    Descriptor made = nullptr;
    Check(create(&made), "making a descriptor of cuDNN");
    return {made, destroy};
  }

  static void Describe(Owner<cudnnTensorDescriptor_t>& tensor, const Dims& shape, bool last) {
    RequireSmall(shape);
    tensor =
        Make(DOPPIO_CUDNN(cudnnCreateTensorDescriptor), DOPPIO_CUDNN(cudnnDestroyTensorDescriptor));
    DOPPIO_CALL(cudnnSetTensorNdDescriptor, tensor.get(), CUDNN_DATA_FLOAT, shape.size(),
                Ints(ChannelsSecond(shape, last)).data(),
                Ints(ChannelsSecond(ContiguousStrides(shape), last)).data());
  }

  Owner<cudnnTensorDescriptor_t> x = {nullptr, nullptr}, y = {nullptr, nullptr};
  Owner<cudnnFilterDescriptor_t> filter = {nullptr, nullptr};
  Owner<cudnnConvolutionDescriptor_t> convolution = {nullptr, nullptr};
  Owner<cudnnPoolingDescriptor_t> pooling = {nullptr, nullptr};
  Owner<cudnnLRNDescriptor_t> lrn = {nullptr, nullptr};
};

bool CudnnConvolution::Pads(const Window& window) {
  return std::ranges::all_of(
      window.axes, [&](const Axis& axis) { return IsSymmetric(axis, window.transposed); });
}

// A transposed convolution is the gradient of a convolution that goes from `y` to `x`.
void CudnnConvolution::Plan(const Window& given, CUDAContext& context) {
  const Window window = AtLeast2D(given);
  descriptors_ = std::make_shared<CudnnDescriptors>(window);
  CudnnDescriptors& d = *descriptors_;
  transposed_ = window.transposed;

  const Dims filter = window.FilterShape();
  RequireSmall(filter);
  d.filter =
      d.Make(DOPPIO_CUDNN(cudnnCreateFilterDescriptor), DOPPIO_CUDNN(cudnnDestroyFilterDescriptor));
  DOPPIO_CALL(cudnnSetFilterNdDescriptor, d.filter.get(), CUDNN_DATA_FLOAT,
              window.channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW, filter.size(),
              Ints(ChannelsSecond(filter, window.channels_last)).data());
  d.convolution = d.Make(DOPPIO_CUDNN(cudnnCreateConvolutionDescriptor),
                         DOPPIO_CUDNN(cudnnDestroyConvolutionDescriptor));
  DOPPIO_CALL(cudnnSetConvolutionNdDescriptor, d.convolution.get(), window.rank,
              Ints(window.Each(&Axis::before)).data(), Ints(window.Each(&Axis::stride)).data(),
              Ints(window.Each(&Axis::dilation)).data(), CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
  DOPPIO_CALL(cudnnSetConvolutionGroupCount, d.convolution.get(), static_cast<int>(window.groups));
  // The default would round to TF32.
  DOPPIO_CALL(cudnnSetConvolutionMathType, d.convolution.get(), CUDNN_FMA_MATH);

  // These algorithms are deterministic, and sum the products as they are, with no transform.
  const cudnnHandle_t handle = UseCudnn(context.device());
  if (transposed_) {
    algorithm_ = CUDNN_CONVOLUTION_BWD_DATA_ALGO_1;
    DOPPIO_CALL(cudnnGetConvolutionBackwardDataWorkspaceSize, handle, d.filter.get(), d.x.get(),
                d.convolution.get(), d.y.get(), CUDNN_CONVOLUTION_BWD_DATA_ALGO_1,
                &workspace_bytes_);
  } else {
    const auto choose = [&](cudnnConvolutionFwdAlgo_t algorithm) {
      algorithm_ = algorithm;
      return DOPPIO_CUDNN(cudnnGetConvolutionForwardWorkspaceSize)(
          handle, d.x.get(), d.filter.get(), d.convolution.get(), d.y.get(), algorithm,
          &workspace_bytes_);
    };
    // The faster one does not take every dilation and order.
    if (choose(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM) != CUDNN_STATUS_SUCCESS)
      Check(choose(CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM), "choosing an algorithm of cuDNN");
  }
  workspace_.Reserve<char>(context.device(), workspace_bytes_);
}

void CudnnConvolution::Run(const float* x, const float* filter, float* y, CUDAContext& context) {
  const CudnnDescriptors& d = *descriptors_;
  const cudnnHandle_t handle = UseCudnn(context.device());
  if (transposed_) {
    DOPPIO_CALL(cudnnConvolutionBackwardData, handle, &kOne, d.filter.get(), filter, d.x.get(), x,
                d.convolution.get(), static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm_),
                workspace_.data<char>(), workspace_bytes_, &kZero, d.y.get(), y);
  } else {
    DOPPIO_CALL(cudnnConvolutionForward, handle, &kOne, d.x.get(), x, d.filter.get(), filter,
                d.convolution.get(), static_cast<cudnnConvolutionFwdAlgo_t>(algorithm_),
                workspace_.data<char>(), workspace_bytes_, &kZero, d.y.get(), y);
  }
}

bool CudnnPooling::Takes(const Window& window) {
  return window.in_pixels() > 0 && CudnnConvolution::Pads(window);
}

void CudnnPooling::Plan(const Window& given, Pooling pooling) {
  const Window window = AtLeast2D(given);
  descriptors_ = std::make_shared<CudnnDescriptors>(window);
  CudnnDescriptors& d = *descriptors_;
  d.pooling = d.Make(DOPPIO_CUDNN(cudnnCreatePoolingDescriptor),
                     DOPPIO_CUDNN(cudnnDestroyPoolingDescriptor));
  const cudnnPoolingMode_t mode = pooling == Pooling::kMax ? CUDNN_POOLING_MAX
                                  : pooling == Pooling::kAverage
                                      ? CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING
                                      : CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING;
  DOPPIO_CALL(cudnnSetPoolingNdDescriptor, d.pooling.get(), mode, CUDNN_PROPAGATE_NAN, window.rank,
              Ints(window.Each(&Axis::kernel)).data(), Ints(window.Each(&Axis::before)).data(),
              Ints(window.Each(&Axis::stride)).data());
}

void CudnnPooling::Run(const float* x, float* y, CUDAContext& context) const {
  const CudnnDescriptors& d = *descriptors_;
  DOPPIO_CALL(cudnnPoolingForward, UseCudnn(context.device()), d.pooling.get(), &kOne, d.x.get(), x,
              &kZero, d.y.get(), y);
}

bool CudnnLrn::Takes(const Lrn& lrn) {
  return lrn.size <= CUDNN_LRN_MAX_N && lrn.bias >= CUDNN_LRN_MIN_K &&
         lrn.beta >= CUDNN_LRN_MIN_BETA;
}

void CudnnLrn::Plan(const Window& window, const Lrn& lrn) {
  descriptors_ = std::make_shared<CudnnDescriptors>(window);
  CudnnDescriptors& d = *descriptors_;
  d.lrn = d.Make(DOPPIO_CUDNN(cudnnCreateLRNDescriptor), DOPPIO_CUDNN(cudnnDestroyLRNDescriptor));
  DOPPIO_CALL(cudnnSetLRNDescriptor, d.lrn.get(), static_cast<unsigned>(lrn.size), lrn.alpha,
              lrn.beta, lrn.bias);
}

void CudnnLrn::Run(const float* x, float* y, CUDAContext& context) const {
  const CudnnDescriptors& d = *descriptors_;
  DOPPIO_CALL(cudnnLRNCrossChannelForward, UseCudnn(context.device()), d.lrn.get(),
              CUDNN_LRN_CROSS_CHANNEL_DIM1, &kOne, d.x.get(), x, &kZero, d.y.get(), y);
}

}  // namespace doppio::vision
