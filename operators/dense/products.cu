// Matrix products on a GPU. A small layer is one kernel, with its bias and Relu, as a launch takes
// about as long as its arithmetic. All else goes to cuBLAS.

#include <algorithm>

#include "doppio/core/cuda/launch.cuh"
#include "doppio/core/registry.h"
#include "doppio/operators/dense/cublas.cuh"
#include "doppio/operators/dense/products.h"
#include "doppio/operators/dense/rectify.h"

namespace doppio {
namespace {

// Relu keeps NaN, which fmaxf would not.
__device__ float Activated(float value, bool rectify) { return rectify && value < 0 ? 0 : value; }

// Each warp takes the dot products of kRows rows with kColumns columns, of which there are 1 or 32,
// while its lanes stride along the depth in packets of kWidth.
template <int kRows, int kColumns, int kWidth>
__global__ void SmallLayerKernel(Gemm gemm) {
  using Floats = Packet<float, kWidth>;
  constexpr int kSums = kRows * kColumns;
  const int m = gemm.m, n = gemm.n, packets = gemm.k / kWidth;
  const int warp = GlobalThread() / kWarpSize, lane = threadIdx.x % kWarpSize;
  const int row = warp / CeilDiv(n, kColumns) * kRows;
  const int column = warp % CeilDiv(n, kColumns) * kColumns;
  // Rows and columns beyond the edge repeat the last.
  const auto line = [](const GemmFactor& factor, int64_t stride, int index, int count) {
    return reinterpret_cast<const Floats*>(static_cast<const float*>(factor.data) +
                                           (index < count ? index : count - 1) * stride);
  };

  float sums[kSums] = {};
#pragma unroll(kSums == 1 ? 4 : 1)
  for (int k = lane; k < packets; k += kWarpSize) {
    Floats b[kColumns];
#pragma unroll
    for (int c = 0; c < kColumns; ++c) b[c] = line(gemm.b, gemm.b.column_stride, column + c, n)[k];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const Floats a = line(gemm.a, gemm.a.row_stride, row + r, m)[k];
#pragma unroll
      for (int i = 0; i < kColumns * kWidth; ++i) {
        sums[r * kColumns + i / kWidth] += a.at[i % kWidth] * b[i / kWidth].at[i % kWidth];
      }
    }
  }

  if constexpr (kSums == 1) {
    sums[0] = GroupReduce(sums[0], kWarpSize, [](float a, float b) { return a + b; });
  } else {
    // Each step halves the sums that a lane holds, until lane i has the whole of sum i.
#pragma unroll
    for (int half = kSums / 2; half > 0; half /= 2) {
#pragma unroll
      for (int i = 0; i < kSums / 2; ++i) {
        if (i >= half) continue;
        const float low = sums[i], high = sums[i + half];
        const bool upper = lane & half;
        sums[i] = (upper ? high : low) + __shfl_xor_sync(kFullWarp, upper ? low : high, half);
      }
    }
  }
  const int i = row + lane / kColumns, j = column + lane % kColumns;
  if (lane >= kSums || i >= m || j >= n) return;
  const float bias = gemm.bias ? static_cast<const float*>(gemm.bias)[j] : 0;
  static_cast<float*>(gemm.c)[i * n + j] = Activated(sums[0] + bias, gemm.rectify);
}

bool IsSmallLayer(const Gemm& gemm) {
  // A warp spends as long on adding up its lanes as on a depth of about 128.
  return gemm.dtype == DataType::kFloat && gemm.batch == 1 && gemm.a.column_stride == 1 &&
         gemm.b.row_stride == 1 && gemm.k <= 4096 &&
         gemm.m * gemm.n <= (1 << 26) / std::max<int64_t>(gemm.k, 128);
}

template <int kRows, int kColumns>
void LaunchSmallLayer(Device device, const Gemm& gemm) {
  constexpr int kWarps = 4;
  const int64_t warps = CeilDiv(gemm.m, kRows) * CeilDiv(gemm.n, kColumns);
  const bool wide = CommonAlignment(gemm.a.data, gemm.b.data, 4 * gemm.a.row_stride,
                                    4 * gemm.b.column_stride, 4 * gemm.k) == 16;
  Launch(device, {static_cast<unsigned>(CeilDiv(warps, kWarps)), kWarps * kWarpSize},
         wide ? SmallLayerKernel<kRows, kColumns, 4> : SmallLayerKernel<kRows, kColumns, 1>, gemm);
}

template <int kWidth>
struct AddBiasAndRectify {
  __device__ void operator()(int64_t i) const {
    Packet<float, kWidth> values = c[i];
    const Packet<float, kWidth> shifts = bias[i % width];
#pragma unroll
    for (int j = 0; j < kWidth; ++j) values.at[j] = Activated(values.at[j] + shifts.at[j], true);
    c[i] = values;
  }

  Packet<float, kWidth>* c;
  const Packet<float, kWidth>* bias;
  int64_t width;
};

template <int kWidth>
void FinishLayer(CUDAContext& context, const Gemm& gemm) {
  using Floats = Packet<float, kWidth>;
  ForEachIndex(context, gemm.m * gemm.n / kWidth, sizeof(Floats),
               AddBiasAndRectify<kWidth>{static_cast<Floats*>(gemm.c),
                                         static_cast<const Floats*>(gemm.bias), gemm.n / kWidth});
}

template <class Word>
struct RepeatRow {
  DOPPIO_HD void operator()(int64_t i) const { to[i] = row[i % width]; }

  Word* to;
  const Word* row;
  int64_t width;
};

// The product is added to the bias and not the other way round, so that it is rounded only once.
void FillWithBias(CUDAContext& context, const Gemm& gemm) {
  const int64_t row_bytes = gemm.n * SizeOf(gemm.dtype);
  const auto fill = [&]<class Word>() {
    const int64_t width = row_bytes / sizeof(Word);
    ForEachIndex(
        context, gemm.m * width, sizeof(Word),
        RepeatRow<Word>{static_cast<Word*>(gemm.c), static_cast<const Word*>(gemm.bias), width});
  };
  if (CommonAlignment(gemm.c, gemm.bias, row_bytes) == 16) {
    fill.operator()<Packet<uint32_t, 4>>();
  } else {
    DispatchBySize(gemm.dtype, fill);
  }
}

const Registration kRegistration([](Registry& registry) {
  using enum ProductKind;
  registry.ImplementCuda<ProductOp<CUDAContext, kFC>>("FC");
  registry.ImplementCuda<ProductOp<CUDAContext, kFCTransposed>>("FCTransposed");
  registry.ImplementCuda<ProductOp<CUDAContext, kFC, true>>("FCRelu");
  registry.ImplementCuda<ProductOp<CUDAContext, kFCTransposed, true>>("FCTransposedRelu");
  registry.ImplementCuda<ProductOp<CUDAContext, kMatMul>>("MatMul");
  registry.ImplementCuda<FCGradientOp<CUDAContext, kFC>>("FCGradient");
  registry.ImplementCuda<FCGradientOp<CUDAContext, kFCTransposed>>("FCTransposedGradient");
  registry.ImplementCuda<BatchMatMulOp<CUDAContext>>("BatchMatMul");
  registry.ImplementCuda<PassThroughOp<CUDAContext>>("AsMatrixStacks");
});

}  // namespace

void RunGemm(CUDAContext& context, const Gemm& gemm, Scratch& /*scratch*/) {
  if (gemm.batch == 0 || gemm.m == 0 || gemm.n == 0) return;
  const Device device = context.device();
  if (IsSmallLayer(gemm)) {
    // While there are few results, each gets a warp.
    return gemm.m * gemm.n <= 2048 ? LaunchSmallLayer<1, 1>(device, gemm)
                                   : LaunchSmallLayer<8, 4>(device, gemm);
  }
  if (gemm.dtype == DataType::kFloat && gemm.bias && gemm.rectify && gemm.k > 0) {
    MultiplyWithCublas(device, gemm, false);
    return CommonAlignment(gemm.c, gemm.bias, 4 * gemm.n) == 16 ? FinishLayer<4>(context, gemm)
                                                                : FinishLayer<1>(context, gemm);
  }
  if (gemm.bias) FillWithBias(context, gemm);
  if (gemm.k > 0) MultiplyWithCublas(device, gemm, gemm.bias != nullptr);
  const int64_t size = SizeOf(gemm.dtype);
  for (int64_t item = 0; gemm.k == 0 && !gemm.bias && item < gemm.batch; ++item) {
    ZeroBytes(static_cast<char*>(gemm.c) + item * gemm.c_batch_stride * size, device,
              gemm.m * gemm.n * size);
  }
  if (gemm.rectify) RectifyResult(context, gemm);
}

}  // namespace doppio
