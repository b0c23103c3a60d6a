#pragma once

#include "doppio/core/tensor.h"
#include "doppio/core/workspace.h"
#include "doppio/proto/doppio.pb.h"

// Tensors as an init net, and back.
namespace doppio::cli {

// A net of GivenTensorFill and its like that makes exactly these values, or an Error.
NetDef InitNetOf(const NamedTensors& tensors);

// Runs it. If it lists its outputs, the blobs that it only needs on the way are left out.
NamedTensors TensorsOf(const NetDef& init, const NetOptions& options);

}  // namespace doppio::cli
