// All that a program has of this family until a net needs it.

#include "doppio/core/registry.h"

namespace doppio::vision {
namespace {

const Registration kRegistration([](Registry& registry) {
  registry.Defer("libdoppio_vision.so",
                 {"AffineChannel", "AveragePool", "ChannelShuffle", "Conv", "ConvTranspose",
                  "InstanceNorm", "LRN", "MaxPool", "NCHW2NHWC", "NHWC2NCHW", "PRelu", "PadImage",
                  "ResizeNearest", "SpatialBN"},
                 "keep it and oneDNN in the package's lib folder, or build "
                 "//operators/vision:libdoppio_vision.so");
});

}  // namespace
}  // namespace doppio::vision
