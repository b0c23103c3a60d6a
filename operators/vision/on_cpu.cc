#include "doppio/operators/vision/on_cpu.h"

#include "doppio/operators/vision/pixel_kernels.h"

namespace doppio::vision {
namespace {

constexpr int64_t kAlignment = 16;  // in floats

// Calls kernel(x, y, extra) on images with their channels last, and `extra_floats` to work in. The
// memory is the thread's, or a deep net would keep that much for each layer.
template <class Kernel>
void WithChannelsLast(const Window& window, const float* x, float* y, int64_t extra_floats,
                      const Kernel& kernel) {
  thread_local Scratch scratch;
  const int64_t moved = window.channels_last ? 0 : window.batch;
  const int64_t x_floats = RoundUp(moved * window.channels * window.in_pixels(), kAlignment);
  const int64_t y_floats = RoundUp(moved * window.filters * window.out_pixels(), kAlignment);
  float* own_x = scratch.Reserve<float>(Device::Cpu(), x_floats + y_floats + extra_floats);
  float* own_y = own_x + x_floats;
  Transpose(moved, window.channels, window.in_pixels(), x, own_x);
  kernel(moved ? own_x : x, moved ? own_y : y, own_y + y_floats);
  Transpose(moved, window.out_pixels(), window.filters, own_y, y);
}

}  // namespace

void CpuConvolution::Plan(const Window& window, CPUContext&) {
  window_ = window;
  convolution_ = OneDnnConvolution(window, {});
}

void CpuConvolution::Run(const float* x, const float* filter, float* y, CPUContext&) const {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): Plan has made it
  const OneDnnConvolution& convolution = *convolution_;
  const int64_t packed = RoundUp(convolution.packed_floats(), kAlignment);
  WithChannelsLast(window_, x, y, packed + convolution.scratch_floats(),
                   [&](const float* from, float* to, float* extra) {
                     convolution.Pack(filter, extra);
                     convolution.Run(from, extra, nullptr, to, extra + packed);
                   });
}

void CpuPooling::Plan(const Window& window, Pooling pooling) {
  window_ = window;
  pooling_ = pooling;
}

void CpuPooling::Run(const float* x, float* y, CPUContext&) const {
  WithChannelsLast(window_, x, y, 0, [&](const float* from, float* to, float*) {
    Pool(window_, pooling_, from, to);
  });
}

void CpuLrn::Plan(const Window& window, const Lrn& lrn) {
  window_ = window;
  lrn_ = OneDnnLrn(window, lrn);
}

void CpuLrn::Run(const float* x, float* y, CPUContext&) const {
  WithChannelsLast(window_, x, y, 0,
                   [&](const float* from, float* to, float*) { lrn_->Run(from, to); });
}

}  // namespace doppio::vision
