#pragma once

#include <cstdint>
#include <memory>

#include "doppio/operators/vision/window_ops.h"

// All calls of oneDNN. Images have their channels last, which is the layout of its fastest kernels,
// whatever the window says. It runs on Doppio's pool, and any number of threads may share an
// object, each with scratch memory of its own. No size may be 0.
namespace doppio::vision {

class OneDnnConvolution {
 public:
  // What is done to each sum before it is stored, in this order.
  struct Epilogue {
    bool adds_bias = false;
    bool adds_output = false;  // the value that it overwrites
    Activation activation = {};
  };

  // Whether it takes the window's padding, and the activation.
  static bool Pads(const Window& window);
  static bool Applies(const Activation& activation);

  OneDnnConvolution(const Window& window, const Epilogue& epilogue);

  int64_t packed_floats() const;
  int64_t scratch_floats() const;
  bool PacksLike(const OneDnnConvolution& other) const;

  // `filter` is laid out as the window says.
  void Pack(const float* filter, float* packed) const;
  void Run(const float* x, const float* packed, const float* bias, float* y, float* scratch) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

class OneDnnLrn {
 public:
  static bool Takes(const Lrn& lrn);

  OneDnnLrn(const Window& window, const Lrn& lrn);

  void Run(const float* x, float* y) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace doppio::vision
