#pragma once

#include <string>
#include <vector>

#include "doppio/operators/vision/chain.h"

namespace doppio::vision {

// A stretch of a net on the CPU in which all values are images, and so can have their channels last
// whatever the net's order. Values are numbered, and each is written once.
struct Region {
  enum class Kind { kChain, kMaxPool, kAveragePool, kLrn, kConcat, kSplit, kShuffle, kDropout };

  struct Layer {
    Kind kind;
    // Of its first operator.
    std::string type;
    Arguments args;
    // A chain's second input is its residual.
    std::vector<int> inputs = {};
    std::vector<int> outputs = {};
    Chain chain = {};
  };

  ImageOrder order;
  int num_values = 0;
  std::vector<int> inputs = {};
  std::vector<int> outputs = {};
  std::vector<Layer> layers = {};
};

// A constant for the operator ImageRegion, which owns the region and all that is planned for it.
// Through it a Predictor's callers share their packed weights.
Tensor MakeRegionHandle(Region region);

}  // namespace doppio::vision
