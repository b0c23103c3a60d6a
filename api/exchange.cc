#include "doppio/api/exchange.h"

#include <dlpack/dlpack.h>

#include <algorithm>

namespace doppio {
namespace {

DLDataType ToDLPack(DataType dtype) {
  DLDataTypeCode code = kDLBool;
  Dispatch(AllTypes{}, dtype, [&]<class T>() {
    if (std::is_same_v<T, bool>) return;
    code = std::is_same_v<T, BFloat16> ? kDLBfloat
           : IsFloating(dtype)         ? kDLFloat
           : std::is_signed_v<T>       ? kDLInt
                                       : kDLUInt;
  });
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * SizeOf(dtype)), 1};
}

DataType TypeOf(DLDataType type) {
  for (int i = 0; i <= static_cast<int>(DataType::kDouble); ++i) {
    const DLDataType known = ToDLPack(static_cast<DataType>(i));
    if (type.code == known.code && type.bits == known.bits && type.lanes == 1)
      return static_cast<DataType>(i);
  }
  Fail("DLPack's type {} of {} bits and {} lanes is not supported", type.code, type.bits,
       type.lanes);
}

Device DeviceOf(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return Device::Cpu();
  DOPPIO_ENFORCE(device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged,
                 "DLPack's device type {} is not supported", static_cast<int>(device.device_type));
  const Device gpu = Device::Parse(Format("cuda:{}", device.device_id));
  RequireDevice(gpu);
  return gpu;
}

template <class Managed>
Managed* Export(const Tensor& tensor) {
  DOPPIO_ENFORCE(tensor.defined(), "an undefined tensor cannot be exported");
  struct Holder {
    Tensor tensor;
    // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): it is set below
    Managed managed = {};
  };
  auto* holder = new Holder{tensor};
  const Tensor& held = holder->tensor;
  const Device device = held.device();
  holder->managed.dl_tensor = {const_cast<void*>(held.raw_data()),
                               {device.is_cpu() ? kDLCPU : kDLCUDA, device.index},
                               held.rank(),
                               ToDLPack(held.dtype()),
                               const_cast<int64_t*>(held.shape().begin()),
                               const_cast<int64_t*>(held.strides().begin()),
                               0};
  holder->managed.manager_ctx = holder;
  holder->managed.deleter = [](Managed* self) { delete static_cast<Holder*>(self->manager_ctx); };
  return &holder->managed;
}

template <class Managed>
std::shared_ptr<void> TakeOver(Managed* managed) {
  DOPPIO_ENFORCE(managed, "the DLPack tensor is null");
  return {managed, [](Managed* self) {
            if (self->deleter) self->deleter(self);
          }};
}

Tensor Import(const DLTensor& source, std::shared_ptr<void> owner) {
  DOPPIO_ENFORCE(source.ndim >= 0 && source.ndim <= kMaxRank,
                 "the DLPack tensor has rank {}, and the limit is {}", source.ndim, kMaxRank);
  const Dims shape(std::span<const int64_t>(source.shape, source.ndim));
  const bool is_empty = Product(shape) == 0;
  Dims strides = ContiguousStrides(shape);
  int64_t span = is_empty ? 0 : 1;
  for (int d = 0; d < source.ndim && !is_empty; ++d) {
    if (shape[d] == 1) continue;  // its stride may be anything
    if (source.strides) strides[d] = source.strides[d];
    int64_t reach = 0;
    DOPPIO_ENFORCE(strides[d] >= 0 && !__builtin_mul_overflow(shape[d] - 1, strides[d], &reach) &&
                       !__builtin_add_overflow(span, reach, &span),
                   "the DLPack tensor has the stride {}; make it contiguous first", strides[d]);
  }
  const char* data = source.data ? static_cast<char*>(source.data) + source.byte_offset : nullptr;
  return Tensor::Borrow(data, TypeOf(source.dtype), {span}, DeviceOf(source.device),
                        std::move(owner))
      .AsStrided(shape, strides);
}

}  // namespace

DLManagedTensorVersioned* ToDLPack(const Tensor& tensor) {
  auto* managed = Export<DLManagedTensorVersioned>(tensor);
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed->flags = tensor.is_borrowed() ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  return managed;
}

DLManagedTensor* ToUnversionedDLPack(const Tensor& tensor) {
  return Export<DLManagedTensor>(tensor.is_borrowed() ? tensor.Clone() : tensor);
}

Tensor FromDLPack(DLManagedTensorVersioned* managed) {
  std::shared_ptr<void> owner = TakeOver(managed);
  DOPPIO_ENFORCE(managed->version.major == DLPACK_MAJOR_VERSION, "DLPack {} is not supported",
                 managed->version.major);
  return Import(managed->dl_tensor, std::move(owner));
}

Tensor FromDLPack(DLManagedTensor* managed) {
  std::shared_ptr<void> owner = TakeOver(managed);
  return Import(managed->dl_tensor, std::move(owner));
}

}  // namespace doppio
