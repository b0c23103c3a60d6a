#pragma once

#include <string_view>

#include "doppio/core/tensor.h"

namespace doppio {

class TensorProto;

// What one TensorProto holds: the flat elements from `begin` on of a tensor of `shape`.
struct TensorChunk {
  Dims shape;
  int64_t begin = 0;
  Tensor values;
};

TensorChunk ChunkFromProto(const TensorProto& proto);

// Stores the values where Caffe2 does. It has no bfloat16, so that becomes float.
void ChunkToProto(const TensorChunk& chunk, TensorProto& proto);

// The tensor of a binary BlobProto, as Caffe2's SerializeBlob writes it, or the only one of a
// TensorProtos.
Tensor ParseBlobProto(std::string_view bytes);

}  // namespace doppio
