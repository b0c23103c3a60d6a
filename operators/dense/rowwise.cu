#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "doppio/core/cuda/launch.cuh"
#include "doppio/core/registry.h"
#include "doppio/core/scalar_math.h"
#include "doppio/operators/dense/rowwise_ops.h"

#define DOPPIO_FORMULA __device__

namespace doppio {
namespace {

using scalar::Abs;
using scalar::Exp;
using scalar::IfThenElse;
using scalar::Like;
using scalar::MaxOrNaN;
using scalar::MulAdd;
using scalar::Sqrt;

#include "doppio/operators/dense/rowwise_formulas.inc"

template <class T>
struct Rows {
  RowOperands<T> operands;
  int64_t count;
  int64_t width;
  int64_t inner;
  // The threads that share a row: a power of two up to a warp, or the whole block.
  int group;
  float epsilon;
};

// One thread's part of a row, which it reads N elements at a time. The passes after the first find
// the row in the cache. A thread beyond the last row has an empty part, but joins in the folds.
template <class T, int N>
class Row {
 public:
  using V = ComputeType<T>;

  // The compiler drops the loads of the members that a function does not read.
  struct Element {
    V x;
    V y;
    V gain;
    V offset;
  };

  __device__ Row(const Rows<T>& rows, int64_t row)
      : rows_(rows),
        row_(row),
        first_(rows.inner == 1 ? row * rows.width
                               : row / rows.inner * rows.inner * rows.width + row % rows.inner),
        begin_(threadIdx.x % rows.group * N),
        end_(row < rows.count ? rows.width : 0) {}

  __device__ int64_t width() const { return rows_.width; }
  __device__ float epsilon() const { return rows_.epsilon; }
  __device__ V Constant(double value) const { return static_cast<V>(value); }
  __device__ bool Has(int i) const { return rows_.operands.out[i] != nullptr; }

  __device__ V Get(int i) const {
    return row_ < rows_.count ? Convert<V>(rows_.operands.row_in[i][row_]) : V{1};
  }

  __device__ void Set(int i, V value) const {
    if (row_ < rows_.count && begin_ == 0) rows_.operands.row_out[i][row_] = Convert<T>(value);
  }

  template <class Function>
  __device__ V Sum(const Function& function) const {
    CompensatedSum<V> sum = {0, 0};
    ForEachPacket(function, [&](int64_t, const V(&values)[N]) {
      V part = values[0];
      for (int j = 1; j < N; ++j) part += values[j];
      sum.Include(part);
    });
    return FoldGroup(sum.total, [](V a, V b) { return a + b; });
  }

  template <class Function>
  __device__ V Max(const Function& function) const {
    V peak = -INFINITY;
    ForEachPacket(function, [&](int64_t, const V(&values)[N]) {
      for (int j = 0; j < N; ++j) peak = std::fmax(peak, values[j]);
    });
    return FoldGroup(peak, [](V a, V b) { return std::fmax(a, b); });
  }

  template <class Function>
  __device__ void Write(int i, const Function& function) const {
    ForEachPacket(function, [&](int64_t index, const V(&values)[N]) {
      Packet<T, N> packet;
      for (int j = 0; j < N; ++j) packet.at[j] = Convert<T>(values[j]);
      *reinterpret_cast<Packet<T, N>*>(rows_.operands.out[i] + index) = packet;
    });
  }

  // Arithmetic is cheaper than memory here.
  template <class Function>
  __device__ Function Keep(const Function& function) const {
    return function;
  }

 private:
  __device__ static Packet<T, N> Load(const T* from) {
    return *reinterpret_cast<const Packet<T, N>*>(from);
  }

  // Calls visit(index, values) with the function's values for each of the thread's packets.
  template <class Function, class Visit>
  __device__ void ForEachPacket(const Function& function, const Visit& visit) const {
    const RowOperands<T>& from = rows_.operands;
#pragma unroll 1
    for (int64_t column = begin_; column < end_; column += rows_.group * N) {
      const int64_t index = first_ + (N > 1 ? column : column * rows_.inner);
      const Packet<T, N> x = Load(from.in[0] + index);
      const Packet<T, N> y = from.in[1] ? Load(from.in[1] + index) : x;
      const Packet<T, N> gain = from.column_in[0] ? Load(from.column_in[0] + column) : x;
      const Packet<T, N> offset = from.column_in[1] ? Load(from.column_in[1] + column) : x;
      V values[N];
#pragma unroll
      for (int j = 0; j < N; ++j) {
        values[j] = function(Element{Convert<V>(x.at[j]), Convert<V>(y.at[j]),
                                     from.column_in[0] ? Convert<V>(gain.at[j]) : V{1},
                                     from.column_in[1] ? Convert<V>(offset.at[j]) : V{0}});
      }
      visit(index, values);
    }
  }

  template <class Combine>
  __device__ V FoldGroup(V value, const Combine& combine) const {
    value = GroupReduce(value, rows_.group < kWarpSize ? rows_.group : kWarpSize, combine);
    if (rows_.group <= kWarpSize) return value;
    V* of_warps = SharedMemory<V>();
    __syncthreads();  // for those who still read the last fold
    if (threadIdx.x % kWarpSize == 0) of_warps[threadIdx.x / kWarpSize] = value;
    __syncthreads();
    const int warps = rows_.group / kWarpSize;
    return GroupReduce(of_warps[threadIdx.x % warps], warps, combine);
  }

  const Rows<T>& rows_;
  int64_t row_;
  int64_t first_;  // the index of the row's first element
  int64_t begin_;  // the thread's first column
  int64_t end_;
};

constexpr int kLargestGroup = 512;

template <RowFormula kFormula, class T, int N>
__global__ void __launch_bounds__(kLargestGroup, 1) RowwiseKernel(Rows<T> rows) {
  const int64_t in_block = blockDim.x / rows.group;
  for (int64_t first = blockIdx.x * in_block; first < rows.count; first += gridDim.x * in_block) {
    ApplyFormula<kFormula>(Row<T, N>(rows, first + threadIdx.x / rows.group));
  }
}

int GroupFor(const RowwiseProblem& problem, int64_t packets) {
  // Neighbouring strided rows are contiguous, so a thread for each is best if there are enough.
  const int64_t rows = problem.outer * problem.inner;
  if (problem.inner > 1 && (rows >= 4096 || rows >= packets)) return 1;
  // A block for each row also fills the device when there are few.
  const int64_t limit = packets > (rows >= 4096 ? 512 : 128) ? kLargestGroup : kWarpSize;
  const int64_t wanted = limit == kWarpSize ? packets : packets / 2;
  return std::bit_ceil<uint64_t>(std::clamp<int64_t>(wanted, 1, limit));
}

template <class T, int N, int... kFormulas>
void LaunchRows(Device device, const RowwiseProblem& problem,
                std::integer_sequence<int, kFormulas...>) {
  void (*const kernels[])(Rows<T>) = {RowwiseKernel<static_cast<RowFormula>(kFormulas), T, N>...};
  const Rows<T> rows = {problem.operands.As<T>(),
                        problem.outer * problem.inner,
                        problem.width,
                        problem.inner,
                        GroupFor(problem, problem.width / N),
                        problem.epsilon};
  const int block = rows.group > kWarpSize ? rows.group : kBlockSize / 2;
  const size_t shared_bytes = block / kWarpSize * sizeof(ComputeType<T>);
  Launch(device, {GridFor(rows.count, block / rows.group), dim3(block), shared_bytes},
         kernels[static_cast<int>(problem.formula)], rows);
}

const Registration kRegistration([](Registry& registry) {
  using enum RowFormula;
  registry.ImplementCuda<RowwiseOp<CUDAContext, kSoftmax>>("Softmax");
  registry.ImplementCuda<RowwiseOp<CUDAContext, kSoftmaxGradient>>("SoftmaxGradient");
  registry.ImplementCuda<RowwiseOp<CUDAContext, kLayerNorm>>("LayerNorm");
  registry.ImplementCuda<LayerNormGradientOp<CUDAContext>>("LayerNormGradient");
  registry.ImplementCuda<RowwiseOp<CUDAContext, kNormalize>>("Normalize");
  registry.ImplementCuda<RowwiseOp<CUDAContext, kNormalizeGradient>>("NormalizeGradient");
  registry.ImplementCuda<RowwiseOp<CUDAContext, kDotProduct>>("DotProduct");
  registry.ImplementCuda<RowwiseOp<CUDAContext, kDotProductGradient>>("DotProductGradient");
});

}  // namespace

void RunRowwise(CUDAContext& context, const RowwiseProblem& problem) {
  if (problem.writes_nothing()) return;
  const RowOperands<void>& at = problem.operands;
  const int alignment = CommonAlignment(at.in[0], at.in[1], at.out[0], at.out[1], at.column_in[0],
                                        at.column_in[1], problem.width * SizeOf(problem.dtype));
  Dispatch(FloatTypes{}, problem.dtype, [&]<class T>() {
    constexpr auto kFormulas = std::make_integer_sequence<int, kNumRowFormulas>();
    // A warp's accesses of single doubles are wide enough.
    constexpr int kPacket = sizeof(T) < 8 ? 16 / sizeof(T) : 1;
    if (alignment == 16 && problem.inner == 1) {
      LaunchRows<T, kPacket>(context.device(), problem, kFormulas);
    } else {
      LaunchRows<T, 1>(context.device(), problem, kFormulas);
    }
  });
}

}  // namespace doppio
