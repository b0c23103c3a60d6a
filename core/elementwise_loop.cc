#include "doppio/core/elementwise_loop.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <cstring>

#include "doppio/utils/thread_pool.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/elementwise_loop.cc"
#include <hwy/foreach_target.h>

#include "doppio/core/elementwise-inl.h"

#ifndef DOPPIO_CORE_ELEMENTWISE_LOOP_PATCH_
#define DOPPIO_CORE_ELEMENTWISE_LOOP_PATCH_
namespace doppio {

// `size1` rows of `size0` elements of one operand, as a Loop2d is given them.
struct OperandPatch {
  char* data;
  int64_t stride0, stride1, size0, size1;
};

}  // namespace doppio
#endif

HWY_BEFORE_NAMESPACE();
namespace doppio::HWY_NAMESPACE {
namespace {

struct Identity {
  template <class V>
  V operator()(V x) const {
    return x;
  }
};

VectorKernel FindHalfConversion(DataType to, DataType from) {
  using enum DataType;
  if (to == kFloat && from == kFloat16) return VectorKernelOf<Identity, float, Half>();
  if (to == kFloat && from == kBFloat16) return VectorKernelOf<Identity, float, BFloat16>();
  if (to == kFloat16 && from == kFloat) return VectorKernelOf<Identity, Half, float>();
  if (to == kBFloat16 && from == kFloat) return VectorKernelOf<Identity, BFloat16, float>();
  return {};
}

template <class T>
void PackAs(const OperandPatch patch, char* buffer) {
  const hn::CappedTag<T, VectorKernel::kMaxVectorBytes / sizeof(T)> d;
  const int64_t lanes = hn::Lanes(d);
  T* to = reinterpret_cast<T*>(buffer);
  for (int64_t row = 0; row < patch.size1; ++row, to += patch.size0) {
    const char* from = patch.data + row * patch.stride1;
    if (patch.stride0 == 0) {
      T value;
      std::memcpy(&value, from, sizeof(T));
      const auto values = hn::Set(d, value);
      int64_t i = 0;
      for (; i + 4 * lanes <= patch.size0; i += 4 * lanes) {
        HWY_UNROLL(4)
        for (int k = 0; k < 4; ++k) hn::StoreU(values, d, to + i + k * lanes);
      }
      for (; i < patch.size0; i += lanes) hn::StoreU(values, d, to + i);
    } else if (patch.stride0 == sizeof(T) && patch.size0 >= lanes) {
      std::memcpy(to, from, patch.size0 * sizeof(T));
    } else {
      for (int64_t i = 0; i < patch.size0; ++i) {
        std::memcpy(to + i, from + i * patch.stride0, sizeof(T));
      }
    }
  }
}

// Copies the patch to a dense buffer, and may write up to a vector more.
void Pack(const OperandPatch& patch, int64_t element_size, char* buffer) {
  switch (element_size) {
    case 1:
      return PackAs<uint8_t>(patch, buffer);
    case 2:
      return PackAs<uint16_t>(patch, buffer);
    case 4:
      return PackAs<uint32_t>(patch, buffer);
    default:
      return PackAs<uint64_t>(patch, buffer);
  }
}

}  // namespace
}  // namespace doppio::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace doppio {
namespace {

HWY_EXPORT(FindHalfConversion);
HWY_EXPORT(Pack);

constexpr int kMaxOperands = TensorIterator::kMaxOperands;
constexpr int64_t kBlockBytes = 4096;

// Holds a block of any operand, or a block and a period.
struct alignas(64) Buffer {
  char bytes[2 * kBlockBytes + VectorKernel::kMaxVectorBytes];
};

template <class Visitor>
void ForEachPatch(const TensorIterator& iter, int arg, Range range, const Visitor& visit) {
  // A block is short enough for the general way's preparations to show.
  if (iter.ndim() == 2) {
    const int64_t width = iter.shape()[0];
    const int64_t stride0 = iter.strides(arg)[0], stride1 = iter.strides(arg)[1];
    char* row = iter.data_ptr(arg) + range.begin / width * stride1;
    for (int64_t column = range.begin % width, left = range.size(); left > 0; column = 0) {
      const int64_t size0 = std::min(width - column, left);
      const int64_t size1 = size0 == width ? left / width : 1;
      visit(OperandPatch{row + column * stride0, stride0, stride1, size0, size1});
      row += size1 * stride1;
      left -= size0 * size1;
    }
    return;
  }
  iter.serial_for_each(
      [&](char* const* data, const int64_t* strides, int64_t size0, int64_t size1) {
        visit(OperandPatch{data[arg], strides[arg], strides[iter.ntensors() + arg], size0, size1});
      },
      range);
}

// The reverse of Pack, which writes nothing more.
template <class T>
void Unpack(const char* buffer, const OperandPatch patch) {
  for (int64_t row = 0; row < patch.size1; ++row, buffer += patch.size0 * sizeof(T)) {
    char* to = patch.data + row * patch.stride1;
    if (patch.stride0 == sizeof(T)) {
      std::memcpy(to, buffer, patch.size0 * sizeof(T));
      continue;
    }
    for (int64_t i = 0; i < patch.size0; ++i) {
      std::memcpy(to + i * patch.stride0, buffer + i * sizeof(T), sizeof(T));
    }
  }
}

void CallOn(const VectorKernel& conversion, char* to, char* from, int64_t size) {
  char* const data[] = {to, from};
  conversion(data, size, nullptr);
}

}  // namespace

void VectorKernel::CallPadded(char* const* data, int64_t size, const void* functor) const {
  alignas(64) char vectors[kMaxOperands][kMaxVectorBytes];
  char* padded[kMaxOperands] = {vectors[0]};
  for (size_t arg = 1; arg < types.size(); ++arg) {
    padded[arg] = vectors[arg];
    std::memset(vectors[arg], 0, kMaxVectorBytes);
    std::memcpy(vectors[arg], data[arg], size * SizeOf(types[arg]));
  }
  function(padded, lanes, functor, false);
  std::memcpy(data[0], vectors[0], size * SizeOf(types[0]));
}

VectorKernel HalfConversion(DataType to, DataType from) {
  return HWY_DYNAMIC_DISPATCH(FindHalfConversion)(to, from);
}

void ElementwiseLoop::Plan(const TensorIterator& iter, const VectorKernel& kernel) {
  DOPPIO_ENFORCE(iter.noutputs() == 1 && iter.ntensors() == std::ssize(kernel.types),
                 "the kernel takes 1 output and {} inputs, but the iterator has {} and {}",
                 kernel.types.size() - 1, iter.noutputs(), iter.ntensors() - iter.noutputs());
  DOPPIO_ENFORCE(iter.device().is_cpu() && (iter.numel() == 0 || iter.num_reduce_dims() == 0),
                 "an elementwise loop runs on the CPU, and does not reduce");
  iter_ = iter;
  kernel_ = kernel;
  function_ = kernel.function;
  num_operands_ = iter.ntensors();

  int64_t widest = 1, bytes = 0;
  for (const DataType type : kernel.types) widest = std::max(widest, SizeOf(type));
  block_ = kBlockBytes / widest;
  buffered_ = false;
  bool whole_tensors = true;
  for (int arg = 0; arg < num_operands_; ++arg) {
    Operand& operand = operands_[arg] = {true, 1, {}};
    int64_t count = 1;
    for (int dim = 0; dim < iter.ndim(); count *= iter.shape()[dim++]) {
      if (iter.shape()[dim] == 1) continue;
      operand.dense &= iter.strides(arg)[dim] == count * iter.element_size(arg);
      if (iter.strides(arg)[dim] != 0) operand.period = count * iter.shape()[dim];
    }
    if (arg == 0 || operand.period > block_ || operand.period >= iter.numel()) operand.period = 0;
    if (const DataType own = iter.dtype(arg), wanted = kernel.types[arg]; own != wanted) {
      operand.conversion = arg == 0 ? HalfConversion(own, wanted) : HalfConversion(wanted, own);
      DOPPIO_ENFORCE(wanted == DataType::kFloat && operand.conversion.function,
                     "operand {} is {}, but the kernel takes {}", arg, own, wanted);
    }
    buffered_ |= !operand.dense || operand.conversion.function;
    if (operand.period == 0) bytes += iter.element_size(arg);
    tensors_[arg] = &iter.tensor(arg);
    whole_tensors &= iter.data_ptr(arg) == tensors_[arg]->raw_data();
  }
  // Whole blocks, so that threads share no cache line and an aligned output stays so.
  grain_ = RoundUp(GrainForBytes(bytes), block_);
  const bool small = iter.numel() >= kernel.lanes && iter.numel() < 2 * grain_;
  direct_size_ = small && whole_tensors && !buffered_ ? iter.numel() : 0;
}

void ElementwiseLoop::RunOnPool(const void* functor) const {
  if (iter_.numel() == 0) return;
  bool stream =
      iter_.numel() * iter_.element_size(0) >= kStreamingBytes &&
      reinterpret_cast<uintptr_t>(iter_.data_ptr(0)) % VectorKernel::kMaxVectorBytes == 0 &&
      operands_[0].dense && !operands_[0].conversion.function;
  // In place, the lines have just been read into the cache.
  for (int arg = 1; stream && arg < num_operands_; ++arg) {
    stream = iter_.data_ptr(arg) != iter_.data_ptr(0);
  }
  ParallelFor(iter_.numel(), grain_, [&](int64_t begin, int64_t end) {
    RunRange({begin, end}, functor, stream);
    if (stream) hwy::FlushStream();
  });
}

void ElementwiseLoop::RunRange(Range range, const void* functor, bool stream) const {
  Buffer buffers[kMaxOperands];
  const int64_t step = buffered_ ? std::min(block_, range.size()) : range.size();
  for (int arg = 1; arg < num_operands_; ++arg) {
    if (operands_[arg].period > 0) Tile(arg, step, buffers[arg].bytes);
  }
  const bool delivered = !operands_[0].dense || operands_[0].conversion.function;
  // An input that is gathered where the output goes has the output's lines fetched meanwhile.
  const int guest = delivered || stream ? 0 : FindGuest();
  for (int64_t begin = range.begin; begin < range.end; begin += step) {
    const Range block = {begin, std::min(begin + step, range.end)};
    char* data[kMaxOperands];
    data[0] = delivered ? buffers[0].bytes : Gather(0, block, nullptr);
    for (int arg = 1; arg < num_operands_; ++arg) {
      const int64_t period = operands_[arg].period;
      // Gathering may write a vector too much.
      const bool visits = arg == guest && block.end + VectorKernel::kMaxVectorBytes <= range.end;
      data[arg] = period > 0 ? buffers[arg].bytes + begin % period * SizeOf(kernel_.types[arg])
                             : Fetch(arg, block, visits ? data[0] : buffers[arg].bytes);
    }
    kernel_(data, block.size(), functor, stream);
    if (delivered) Deliver(block, buffers[0].bytes);
  }
}

int ElementwiseLoop::FindGuest() const {
  int guest = 0;
  for (int arg = 1; arg < num_operands_; ++arg) {
    if (iter_.data_ptr(arg) == iter_.data_ptr(0)) return 0;
    const Operand& operand = operands_[arg];
    const bool gathered = !operand.dense && operand.period == 0 && !operand.conversion.function;
    if (gathered && iter_.element_size(arg) == iter_.element_size(0)) guest = arg;
  }
  return guest;
}

char* ElementwiseLoop::Gather(int arg, Range range, char* buffer) const {
  const int64_t element_size = iter_.element_size(arg);
  if (operands_[arg].dense) return iter_.data_ptr(arg) + range.begin * element_size;
  char* found = buffer;
  ForEachPatch(iter_, arg, range, [&](const OperandPatch& patch) {
    if (patch.size0 == range.size() && patch.stride0 == element_size) {
      found = patch.data;
    } else {
      HWY_DYNAMIC_DISPATCH(Pack)(patch, element_size, buffer);
      buffer += patch.size0 * patch.size1 * element_size;
    }
  });
  return found;
}

char* ElementwiseLoop::Fetch(int arg, Range range, char* buffer) const {
  const VectorKernel& conversion = operands_[arg].conversion;
  if (!conversion.function) return Gather(arg, range, buffer);
  CallOn(conversion, buffer, Gather(arg, range, buffer + kBlockBytes), range.size());
  return buffer;
}

void ElementwiseLoop::Tile(int arg, int64_t size, char* buffer) const {
  const int64_t period = operands_[arg].period;
  const int64_t element_size = SizeOf(kernel_.types[arg]);
  // Gathering spreads a scalar with vectors. Any other period is doubled until it is long enough.
  const int64_t first = period == 1 ? size : period;
  const char* fetched = Fetch(arg, {0, first}, buffer);
  if (fetched != buffer) std::memcpy(buffer, fetched, first * element_size);
  const int64_t wanted = (size + period - 1) * element_size;
  for (int64_t filled = first * element_size; filled < wanted; filled *= 2) {
    std::memcpy(buffer + filled, buffer, std::min(filled, wanted - filled));
  }
}

void ElementwiseLoop::Deliver(Range range, char* buffer) const {
  const Operand& output = operands_[0];
  if (output.conversion.function) {
    char* narrow = output.dense ? Gather(0, range, nullptr) : buffer + kBlockBytes;
    CallOn(output.conversion, narrow, buffer, range.size());
    if (output.dense) return;
    buffer = narrow;
  }
  ForEachPatch(iter_, 0, range, [&](const OperandPatch& patch) {
    DispatchBySize(iter_.dtype(), [&]<class T>() { Unpack<T>(buffer, patch); });
    buffer += patch.size0 * patch.size1 * iter_.element_size(0);
  });
}

}  // namespace doppio
#endif
