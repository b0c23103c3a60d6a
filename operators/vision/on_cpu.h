#pragma once

#include <optional>

#include "doppio/operators/vision/onednn.h"

// What the operators of window_ops.h call on the CPU. Each brings its images to the layout of the
// kernels and back, in every run; a region, in region.h, does so only at its borders.
namespace doppio::vision {

class CpuConvolution {
 public:
  using Context = CPUContext;

  static bool Pads(const Window& window) { return OneDnnConvolution::Pads(window); }

  void Plan(const Window& window, CPUContext&);
  void Run(const float* x, const float* filter, float* y, CPUContext&) const;

 private:
  Window window_;
  std::optional<OneDnnConvolution> convolution_;
};

class CpuPooling {
 public:
  using Context = CPUContext;

  void Plan(const Window& window, Pooling pooling);
  void Run(const float* x, float* y, CPUContext&) const;

 private:
  Window window_;
  Pooling pooling_ = Pooling::kMax;
};

class CpuLrn {
 public:
  using Context = CPUContext;

  static bool Takes(const Lrn& lrn) { return OneDnnLrn::Takes(lrn); }

  void Plan(const Window& window, const Lrn& lrn);
  void Run(const float* x, float* y, CPUContext&) const;

 private:
  Window window_;
  std::optional<OneDnnLrn> lrn_;
};

}  // namespace doppio::vision
