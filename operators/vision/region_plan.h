#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "doppio/operators/vision/onednn.h"
#include "doppio/operators/vision/region.h"

namespace doppio::vision {

// The steps that take one example through a region, in an arena of working memory. It does not
// change once it is made, so threads share it.
struct RegionPlan {
  struct Frame {
    const Operands& io;  // the handle comes before the inputs
    int64_t example;
    float* arena;
  };
  using Step = std::function<void(const Frame&)>;

  // With a batch of one.
  std::vector<Dims> input_shapes;
  std::vector<Dims> output_shapes;
  std::vector<Step> steps;
  int64_t arena_floats = 0;
  double flops = 0;
};

// The filters of a region as oneDNN wants them. Plans for other shapes mostly want them the same.
class PackedFilters {
 public:
  // `plain` makes the filter to pack, if it is needed.
  Tensor Get(const Chain& chain, const OneDnnConvolution& convolution, FunctionRef<Tensor()> plain);

 private:
  std::multimap<const Chain*, std::pair<OneDnnConvolution, Tensor>> packed_;
};

// Fails if the region's operators would, and for some rare shapes that they take.
RegionPlan PlanRegion(const Region& region, std::vector<Dims> input_shapes, PackedFilters& filters);

}  // namespace doppio::vision
