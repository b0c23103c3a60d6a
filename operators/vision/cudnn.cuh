#pragma once

#include <memory>

#include "doppio/operators/vision/window_ops.h"

// All calls of cuDNN, which is loaded by the first of them. These are the classes that the
// operators of window_ops.h call on a GPU. No size may be 0, and Run only queues work.
namespace doppio::vision {

struct CudnnDescriptors;

class CudnnConvolution {
 public:
  using Context = CUDAContext;

  // cuDNN has one padding for both sides of an axis.
  static bool Pads(const Window& window);

  void Plan(const Window& window, CUDAContext& context);
  void Run(const float* x, const float* filter, float* y, CUDAContext& context);

 private:
  std::shared_ptr<CudnnDescriptors> descriptors_;
  bool transposed_ = false;
  int algorithm_ = 0;
  size_t workspace_bytes_ = 0;
  Scratch workspace_;
};

class CudnnPooling {
 public:
  static bool Takes(const Window& window);

  void Plan(const Window& window, Pooling pooling);
  void Run(const float* x, float* y, CUDAContext& context) const;

 private:
  std::shared_ptr<CudnnDescriptors> descriptors_;
};

class CudnnLrn {
 public:
  using Context = CUDAContext;

  static bool Takes(const Lrn& lrn);

  void Plan(const Window& window, const Lrn& lrn);
  void Run(const float* x, float* y, CUDAContext& context) const;

 private:
  std::shared_ptr<CudnnDescriptors> descriptors_;
};

}  // namespace doppio::vision
