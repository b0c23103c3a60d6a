#include "doppio/core/io/tensor_proto.h"

#include <algorithm>

#include "doppio/proto/doppio.pb.h"

namespace doppio {
namespace {

// A copy of a field's bytes as `dtype`.
Tensor FromField(const void* data, int64_t bytes, DataType dtype, const Dims& shape) {
  DOPPIO_ENFORCE(bytes == Product(shape) * SizeOf(dtype), "its shape is {}, but it holds {} values",
                 shape, bytes / SizeOf(dtype));
  Tensor tensor(dtype, shape);
  CopyBytes(tensor.raw_mutable_data(), Device::Cpu(), data, Device::Cpu(), {bytes});
  return tensor;
}

template <class T>
Tensor FromField(const google::protobuf::RepeatedField<T>& field, const Dims& shape) {
  return FromField(field.empty() ? nullptr : field.data(), int64_t{field.size()} * sizeof(T),
                   kDataTypeOf<T>, shape);
}

Tensor FromField(const std::string& field, DataType dtype, const Dims& shape) {
  return FromField(field.data(), field.size(), dtype, shape);
}

Tensor ValuesOf(const TensorProto& proto, const Dims& shape) {
  using enum DataType;
  const DataType dtype = DataTypeFromProto(proto.data_type());
  if (dtype == kFloat && proto.data_format() == TensorProto::FMT_BFLOAT16) {
    return FromField(proto.raw_data(), kBFloat16, shape).To(kFloat);
  }
  if (dtype == kFloat) return FromField(proto.float_data(), shape);
  if (dtype == kDouble) return FromField(proto.double_data(), shape);
  if (dtype == kInt64) return FromField(proto.int64_data(), shape);
  if (proto.has_byte_data()) {
    return FromField(proto.byte_data(), dtype == kBool ? kUInt8 : dtype, shape).To(dtype);
  }
  const Tensor widened = FromField(proto.int32_data(), shape);
  if (dtype != kFloat16) return widened.To(dtype);
  const Tensor bits = widened.To(kUInt16);
  return FromField(bits.raw_data(), bits.nbytes(), kFloat16, shape);
}

TensorProto::DataType ProtoTypeOf(DataType dtype) {
  using P = TensorProto;
  for (const P::DataType number : {P::FLOAT, P::INT32, P::BOOL, P::UINT8, P::INT8, P::UINT16,
                                   P::INT16, P::INT64, P::FLOAT16, P::DOUBLE}) {
    if (DataTypeFromProto(number) == dtype) return number;
  }
  Fail("Caffe2's format has no {}", dtype);
}

template <class T>
void ToField(const Tensor& values, google::protobuf::RepeatedField<T>& field) {
  const Tensor stored = values.To(kDataTypeOf<T>);
  field.Add(stored.values<T>().begin(), stored.values<T>().end());
}

}  // namespace

TensorChunk ChunkFromProto(const TensorProto& proto) {
  const Dims shape(std::span(proto.dims().begin(), proto.dims().end()));
  const int64_t numel = Product(shape);
  if (!proto.has_segment()) return {shape, 0, ValuesOf(proto, shape).View({numel})};
  const int64_t begin = proto.segment().begin(), end = proto.segment().end();
  DOPPIO_ENFORCE(0 <= begin && begin <= end && end <= numel,
                 "its segment [{}, {}) is not within {}", begin, end, shape);
  return {shape, begin, ValuesOf(proto, {end - begin})};
}

void ChunkToProto(const TensorChunk& chunk, TensorProto& proto) {
  using enum DataType;
  const Tensor& values = chunk.values;
  const DataType dtype = values.dtype() == kBFloat16 ? kFloat : values.dtype();
  proto.mutable_dims()->Add(chunk.shape.begin(), chunk.shape.end());
  proto.set_data_type(ProtoTypeOf(dtype));
  proto.mutable_segment()->set_begin(chunk.begin);
  proto.mutable_segment()->set_end(chunk.begin + values.numel());
  if (dtype == kFloat) return ToField(values, *proto.mutable_float_data());
  if (dtype == kDouble) return ToField(values, *proto.mutable_double_data());
  if (dtype == kInt64) return ToField(values, *proto.mutable_int64_data());
  ToField(dtype == kFloat16 ? Tensor::Borrow(values.raw_data(), kUInt16, values.shape()) : values,
          *proto.mutable_int32_data());
}

Tensor ParseBlobProto(std::string_view bytes) {
  BlobProto blob;
  if (!blob.ParsePartialFromString(bytes) || !blob.has_tensor()) {
    TensorProtos list;
    DOPPIO_ENFORCE(list.ParsePartialFromString(bytes) && list.protos_size() == 1 &&
                       list.unknown_fields().empty() && list.protos(0).dims_size() > 0,
                   "it is neither an .npy array nor a BlobProto or TensorProtos with one tensor");
    *blob.mutable_tensor() = std::move(*list.mutable_protos(0));
  }
  const TensorChunk chunk = ChunkFromProto(blob.tensor());
  DOPPIO_ENFORCE(chunk.values.numel() == Product(chunk.shape),
                 "it holds only a part of its tensor");
  return chunk.values.View(chunk.shape);
}

}  // namespace doppio
