#pragma once

#include "doppio/core/cuda/launch.cuh"
#include "doppio/core/operator.h"
#include "doppio/operators/segment/offsets.h"
#include "doppio/operators/shape/sort.cuh"

namespace doppio::segment {

// Flipping the sign bit puts signed values in the order of unsigned keys.
struct SignedKey {
  static constexpr uint64_t kSign = uint64_t{1} << 63;

  __device__ uint64_t operator()(int64_t /*line*/, int64_t i) const { return values[i] ^ kSign; }

  IntArray values;
};

struct MarkFirsts {
  __device__ void operator()(int64_t i) const {
    is_first[i] = i == 0 || sorted[i].key != sorted[i - 1].key;
  }

  const SortEntry* sorted;
  int32_t* is_first;
};

template <class T>
struct WriteUnique {
  __device__ void operator()(int64_t i) const {
    const int32_t is_first = ranks[2 * i + 1], rank = ranks[2 * i] + is_first - 1;
    if (is_first) unique[rank] = static_cast<T>(sorted[i].key ^ SignedKey::kSign);
    if (remapping) remapping[sorted[i].position] = rank;
  }

  const SortEntry* sorted;
  // For each sorted value: the first ones before it, and whether it is one.
  const int32_t* ranks;
  T* unique;
  int32_t* remapping;
};

class UniqueOnGpu final : public Operator<CUDAContext> {
 public:
  void Run(const Operands& io, CUDAContext& context) override {
    const Tensor& input = io.input(0);
    const int64_t size = input.numel();
    const Device device = context.device();
    if (size == 0) return io.output(0).Resize(input.dtype(), {0}, device);
    const SortEntry* sorted =
        SortLines(context, SignedKey{IntArray::Of(input)}, 1, size, size, values_).entries;
    int32_t* ranks = ranks_.Reserve<int32_t>(device, 3 * size);
    int32_t* is_first = ranks + 2 * size;
    ForEachIndex(context, size, 0, MarkFirsts{sorted, is_first});
    // Ones and zeros pass the scan's checks, so it needs no sinks.
    Scan(context, {{.narrow = is_first}, size, size, {}, {}, nullptr, ranks}, block_sums_);
    int32_t last[2];
    CopyBytes(last, Device::Cpu(), ranks + 2 * (size - 1), device, {sizeof(last)});
    io.output(0).Resize(input.dtype(), {int64_t{last[0]} + last[1]}, device);
    int32_t* remapping = io.num_outputs() > 1 ? io.output(1).mutable_data<int32_t>() : nullptr;
    Dispatch(IndexTypes{}, input.dtype(), [&]<class T>() {
      ForEachIndex(context, size, 0,
                   WriteUnique<T>{sorted, ranks, io.output(0).mutable_data<T>(), remapping});
    });
  }

 private:
  Scratch values_;
  Scratch ranks_;
  Scratch block_sums_;
};

}  // namespace doppio::segment
