#include <cfloat>

#include "doppio/core/cuda/launch.cuh"
#include "doppio/core/registry.h"
#include "doppio/core/scalar_math.h"
#include "doppio/operators/vision/channel_ops.h"
#include "doppio/operators/vision/cudnn.cuh"
#include "doppio/operators/vision/image_ops.h"

namespace doppio::vision {
namespace {

struct PoolFormula {
  DOPPIO_HD float operator()(int64_t i, int64_t image, int64_t c) const {
    const Axis &deep = window.axes[0], &high = window.axes[1], &wide = window.axes[2];
    const int64_t step = window.channels_last ? window.channels : 1;
    const int64_t pixel = i / step % window.out_pixels();
    const int64_t column = pixel % wide.out, row = pixel / wide.out % high.out,
                  layer = pixel / wide.out / high.out;
    const int64_t first = image * window.channels * window.in_pixels() +
                          (window.channels_last ? c : c * window.in_pixels());
    float peak = -INFINITY;
    double sum = 0;
    int64_t count = 0;
    for (int64_t d = deep.first(layer); d < deep.last(layer); ++d) {
      for (int64_t h = high.first(row); h < high.last(row); ++h) {
        for (int64_t w = wide.first(column); w < wide.last(column); ++w, ++count) {
          const float value = x[first + ((d * high.in + h) * wide.in + w) * step];
          peak = scalar::MaxOrNaN(peak, value);
          sum += value;
        }
      }
    }
    if (count == 0) return pooling == Pooling::kMax ? -FLT_MAX : 0;
    if (pooling == Pooling::kMax) return peak;
    return static_cast<float>(sum / (pooling == Pooling::kAverage ? count : window.taps()));
  }

  const float* x;
  Window window;
  Pooling pooling;
};

// cuDNN, unless the two sides of an axis need different paddings.
class CudaPooling {
 public:
  using Context = CUDAContext;

  void Plan(const Window& window, Pooling pooling) {
    window_ = window;
    pooling_ = pooling;
    if (CudnnPooling::Takes(window)) cudnn_.Plan(window, pooling);
  }

  void Run(const float* x, float* y, CUDAContext& context) const {
    if (CudnnPooling::Takes(window_)) return cudnn_.Run(x, y, context);
    MapChannels(context, Channels(window_.OutputShape(), window_.channels_last),
                PoolFormula{x, window_, pooling_}, y);
  }

 private:
  Window window_;
  Pooling pooling_ = Pooling::kMax;
  CudnnPooling cudnn_;
};

const Registration kRegistration([](Registry& registry) {
  registry.ImplementCuda("Conv", MakeConv<CudnnConvolution, false>);
  registry.ImplementCuda("ConvTranspose", MakeConv<CudnnConvolution, true>);
  registry.ImplementCuda("FusedConv", MakeFusedConv<CudnnConvolution>);
  registry.ImplementCuda<PoolOp<CudaPooling, true>>("MaxPool");
  registry.ImplementCuda<PoolOp<CudaPooling, false>>("AveragePool");
  registry.ImplementCuda<LrnOp<CudnnLrn>>("LRN");

  registry.ImplementCuda<AffineChannelOp<CUDAContext>>("AffineChannel");
  registry.ImplementCuda<InstanceNormOp<CUDAContext>>("InstanceNorm");
  registry.ImplementCuda<PReluOp<CUDAContext>>("PRelu");
  registry.ImplementCuda<SpatialBNOp<CUDAContext>>("SpatialBN");

  registry.ImplementCuda<ChannelShuffleOp<CUDAContext>>("ChannelShuffle");
  registry.ImplementCuda<PadImageOp<CUDAContext>>("PadImage");
  registry.ImplementCuda<ResizeNearestOp<CUDAContext>>("ResizeNearest");
  registry.ImplementCuda<SwitchOrderOp<CUDAContext, true>>("NCHW2NHWC");
  registry.ImplementCuda<SwitchOrderOp<CUDAContext, false>>("NHWC2NCHW");
});

}  // namespace
}  // namespace doppio::vision
