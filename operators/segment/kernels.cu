// The family's GPU kernels other than the reduction.

#include <algorithm>

#include "doppio/operators/segment/gradient_kernels.h"
#include "doppio/operators/segment/lanes.cuh"
#include "doppio/operators/segment/offsets.cuh"
#include "doppio/operators/segment/quantize_ops.h"
#include "doppio/operators/shape/sort.cuh"

namespace doppio::segment {
namespace {

constexpr int kScanItems = 8;  // for each thread
constexpr int64_t kScanTile = kScanItems * kBlockSize;

// Each block has `span` consecutive lengths.
__global__ void SumSpansKernel(LengthsScan scan, int64_t span, int64_t* span_sums) {
  const int64_t begin = blockIdx.x * span;
  int64_t sum = 0;
  for (int64_t i = begin + threadIdx.x; i < begin + span && i < scan.segments; i += kBlockSize) {
    sum = LengthsScan::Add(sum, scan.Read(i));
  }
  const int64_t total = BlockScan(sum).total;
  if (threadIdx.x == 0) span_sums[blockIdx.x] = total;
}

__global__ void ScanSpansKernel(LengthsScan scan, int64_t span, const int64_t* span_sums) {
  int64_t carry = 0;
  if (blockIdx.x > 0)
    carry = BlockScan(threadIdx.x < blockIdx.x ? span_sums[threadIdx.x] : 0).total;
  const int64_t begin = blockIdx.x * span;
  for (int64_t tile = begin; tile < begin + span && tile <= scan.segments; tile += kScanTile) {
    const int64_t first = tile + threadIdx.x * kScanItems;
    int64_t before[kScanItems];
    int64_t sum = 0;
#pragma unroll
    for (int i = 0; i < kScanItems; ++i) {
      before[i] = sum;
      if (first + i < scan.segments) sum = LengthsScan::Add(sum, scan.Read(first + i));
    }
    const Prefix prefix = BlockScan(sum);
    const int64_t base = LengthsScan::Add(carry, prefix.before);
#pragma unroll
    for (int i = 0; i < kScanItems; ++i) {
      if (first + i <= scan.segments) scan.Write(first + i, LengthsScan::Add(base, before[i]));
    }
    carry = LengthsScan::Add(carry, prefix.total);
  }
}

struct CountId {
  __device__ void operator()(int64_t i) const {
    if (InRange(ids[i], segments)) atomicAdd(counts + ids[i], 1ULL);
  }

  IntArray ids;
  int64_t segments;
  unsigned long long* counts;
};

// A bad id comes after all segments.
struct SegmentKey {
  __device__ uint64_t operator()(int64_t /*line*/, int64_t i) const {
    if (InRange(ids[i], segments)) return ids[i];
    bad_id.Report(i, ids[i]);
    return segments;
  }

  IntArray ids;
  int64_t segments;
  FaultSink bad_id;
};

// Writes the offsets, and after them the order.
struct WriteGrouping {
  __device__ void operator()(int64_t i) const {
    to[i] = i <= segments ? CountBefore(sorted, size, {static_cast<uint64_t>(i), 0})
                          : sorted[i - segments - 1].position;
  }

  const SortEntry* sorted;
  int64_t size;
  int64_t segments;
  int64_t* to;
};

template <class Gradient, class Data, int kSize>
__global__ void WeightGradientKernel(WeightGradient job, int lanes) {
  using T = ComputeType<Data>;
  ForEachItem(job.positions, lanes, [&](int64_t p, int lane, bool active) {
    double dot = 0;
    if (active && job.Admit(p)) {
      const auto* gradient = job.gradient.Row<Packet<Gradient, kSize>>(job.segment_of[p]);
      const auto* data = job.data.Row<Packet<Data, kSize>>(job.ids[p]);
      for (int64_t i = lane; i < job.data.width / kSize; i += lanes) {
        const Packet<Gradient, kSize> a = gradient[i];
        const Packet<Data, kSize> b = data[i];
        T sum = 0;
#pragma unroll
        for (int k = 0; k < kSize; ++k) sum += static_cast<T>(a.at[k]) * static_cast<T>(b.at[k]);
        dot += sum;
      }
    }
    const T total = GroupReduce(static_cast<T>(dot), lanes, [](T a, T b) { return a + b; });
    if (active && lane == 0) StoreValue(total, job.out, job.out_dtype, p);
  });
}

template <class T, int kSize>
__global__ void MaxGradientKernel(MaxGradient job, int lanes) {
  using Values = Packet<T, kSize>;
  ForEachItem(job.data.rows, lanes, [&](int64_t p, int lane, bool active) {
    if (!active) return;
    const int64_t segment = job.segment_of[p];
    const int64_t packets = job.data.width / kSize;
    for (int64_t i = lane; i < packets; i += lanes) {
      const Values data = job.data.Row<Values>(p)[i];
      const Values maxima = job.maxima.Row<Values>(segment)[i];
      Values gradient = job.gradient.Row<Values>(segment)[i];
#pragma unroll
      for (int k = 0; k < kSize; ++k) {
        if (ComputeType<T>{data.at[k]} != ComputeType<T>{maxima.at[k]}) gradient.at[k] = T(0.0F);
      }
      static_cast<Values*>(job.out)[p * packets + i] = gradient;
    }
  });
}

// A lane writes kBytes of codes at a time. The second pass finds the row in the cache.
template <int kBits, int kBytes>
__global__ void QuantizeKernel(Table values, uint8_t* out, int lanes) {
  constexpr int kSize = kBytes * 8 / kBits;
  struct Unaligned {
    float at[kSize];
  };
  using Floats = std::conditional_t<kBytes == 1, Unaligned, Packet<float, kSize>>;
  using Codes = Packet<uint8_t, kBytes>;
  const int64_t packets = values.width / kSize;
  ForEachItem(values.rows, lanes, [&](int64_t row, int lane, bool active) {
    float low = INFINITY;
    float high = -INFINITY;
    for (int64_t i = lane; active && i < packets; i += lanes) {
      const Floats packet = values.Row<Floats>(row)[i];
#pragma unroll
      for (int k = 0; k < kSize; ++k) {
        low = scalar::MinOrNaN(low, packet.at[k]);
        high = scalar::MaxOrNaN(high, packet.at[k]);
      }
    }
    low = GroupReduce(low, lanes, [](float a, float b) { return scalar::MinOrNaN(a, b); });
    high = GroupReduce(high, lanes, [](float a, float b) { return scalar::MaxOrNaN(a, b); });
    if (!active) return;

    const RowGrid<kBits> grid(low, high);
    uint8_t* bytes = out + row * (packets * kBytes + sizeof(grid.trailer));
    for (int64_t i = lane; i < packets; i += lanes) {
      const Floats packet = values.Row<Floats>(row)[i];
      Codes codes;
#pragma unroll
      for (int k = 0; k < kBytes; ++k) codes.at[k] = grid.Byte(packet.at, k);
      reinterpret_cast<Codes*>(bytes)[i] = codes;
    }
    if (lane == 0) __builtin_memcpy(bytes + packets * kBytes, &grid.trailer, sizeof(grid.trailer));
  });
}

template <int kBits>
void LaunchQuantize(Device device, const Table& values, uint8_t* out) {
  const int64_t code_bytes = values.width * kBits / 8;
  const bool packed = HasPackets(values, 16) && CommonAlignment(out, code_bytes) >= 4;
  const int lanes = LanesFor(packed ? code_bytes / 4 : code_bytes);
  Launch(device, ShapeForItems(values.rows, lanes),
         packed ? QuantizeKernel<kBits, 4> : QuantizeKernel<kBits, 1>, values, out, lanes);
}

}  // namespace

void Scan(CUDAContext& context, const LengthsScan& scan, Scratch& scratch) {
  // A batch of lengths takes one block and one launch. A thread can read the sum of each span.
  const int64_t size = scan.segments + 1;
  const int64_t span = std::max(4 * kScanTile, RoundUp(CeilDiv(size, kBlockSize), kScanTile));
  const unsigned blocks = CeilDiv(size, span);
  const LaunchShape shape = {blocks, kBlockSize, kWarps * sizeof(int64_t)};
  int64_t* span_sums = nullptr;
  if (blocks > 1) {
    span_sums = scratch.Reserve<int64_t>(context.device(), kBlockSize);
    Launch(context.device(), shape, SumSpansKernel, scan, span, span_sums);
  }
  Launch(context.device(), shape, ScanSpansKernel, scan, span, span_sums);
}

void Segments::FromIdsOnGpu(CUDAContext& context, const Tensor& ids, int input, int64_t segments) {
  const int64_t size = ids.numel();
  const SegmentKey key = {
      IntArray::Of(ids), segments,
      context.Guard({input, "has {value} at position {position}, but the output has {limit} rows",
                     segments})};
  const SortEntry* sorted =
      size > 0 ? SortLines(context, key, 1, size, size, sorted_).entries : nullptr;
  int64_t* built = built_.Reserve<int64_t>(context.device(), segments + 1 + size);
  ForEachIndex(context, segments + 1 + size, 0, WriteGrouping{sorted, size, segments, built});
  offsets_ = built;
  order_ = built + segments + 1;
}

void CountIds(CUDAContext& context, IntArray ids, int64_t size, int64_t segments, int64_t* counts) {
  if (segments == 0) return;
  ZeroBytes(counts, context.device(), segments * sizeof(int64_t));
  ForEachIndex(context, size, 16,
               CountId{ids, segments, reinterpret_cast<unsigned long long*>(counts)});
}

void Compute(CUDAContext& context, const WeightGradient& job) {
  if (job.positions == 0) return;
  DispatchWeightGradient(job, [&]<class Gradient, class Data>() {
    constexpr int kSize = 16 / sizeof(Data);
    const bool packed = HasPackets(job.data, 16) && HasPackets(job.gradient, 16);
    const int lanes = LanesFor(packed ? job.data.width / kSize : job.data.width);
    Launch(context.device(), ShapeForItems(job.positions, lanes),
           packed ? WeightGradientKernel<Gradient, Data, kSize>
                  : WeightGradientKernel<Gradient, Data, 1>,
           job, lanes);
  });
}

void Compute(CUDAContext& context, const MaxGradient& job) {
  if (job.data.rows == 0 || job.data.width == 0) return;
  Dispatch(FloatTypes{}, job.data.dtype, [&]<class T>() {
    constexpr int kSize = 16 / sizeof(T);
    const bool packed = HasPackets(job.data, 16) &&
                        CommonAlignment(job.gradient.data, job.maxima.data, job.out) == 16;
    const int lanes = LanesFor(packed ? job.data.width / kSize : job.data.width);
    Launch(context.device(), ShapeForItems(job.data.rows, lanes),
           packed ? MaxGradientKernel<T, kSize> : MaxGradientKernel<T, 1>, job, lanes);
  });
}

void Quantize(CUDAContext& context, const Table& values, int code_bits, uint8_t* out) {
  (code_bits == 8 ? LaunchQuantize<8> : LaunchQuantize<4>)(context.device(), values, out);
}

}  // namespace doppio::segment
