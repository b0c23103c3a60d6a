#include "doppio/core/registry.h"
#include "doppio/operators/segment/offsets.cuh"

// After the CUDA overloads that these templates call.
#include "doppio/operators/segment/gradient_ops.h"
#include "doppio/operators/segment/lengths_ops.h"
#include "doppio/operators/segment/quantize_ops.h"
#include "doppio/operators/segment/reduce_ops.h"
#include "doppio/operators/segment/unique.cuh"

namespace doppio::segment {
namespace {

const Registration kRegistration([](Registry& registry) {
  ForEachForm<std::size(forms::kReductions)>([&]<int kIndex>() {
    const Form& form = forms::kReductions[kIndex];
    registry.ImplementCuda(form.name, &MakeReduction<CUDAContext, kIndex>);
    if (form.grouping == Grouping::kUnsortedIds)
      registry.ImplementCuda(NameOnDevice(form), &MakeReduction<CUDAContext, kIndex>);
  });
  ForEachForm<std::size(forms::kGradients)>([&]<int kIndex>() {
    registry.ImplementCuda(forms::kGradients[kIndex].name, &MakeGradient<CUDAContext, kIndex>);
  });
  registry.ImplementCuda(forms::kSparseToDense.name, &MakeSparseToDense<CUDAContext>);
  registry.ImplementCuda(NameOnDevice(forms::kSparseToDense), &MakeSparseToDense<CUDAContext>);
  registry.ImplementCuda<ExpandLengthsOp<CUDAContext, false>>("LengthsToSegmentIds");
  registry.ImplementCuda<ExpandLengthsOp<CUDAContext, true>>("LengthsRangeFill");
  registry.ImplementCuda<LengthsToRangesOp<CUDAContext>>("LengthsToRanges");
  registry.ImplementCuda<SegmentIdsToLengthsOp<CUDAContext>>("SegmentIdsToLengths");
  registry.ImplementCuda<UniqueOnGpu>("Unique");
  registry.ImplementCuda<QuantizeOp<CUDAContext, 8>>("FloatToFused8BitRowwiseQuantized");
  registry.ImplementCuda<QuantizeOp<CUDAContext, 4>>("FloatToFused4BitRowwiseQuantized");
  registry.ImplementCuda<DequantizeOp<CUDAContext, 8>>("Fused8BitRowwiseQuantizedToFloat");
  registry.ImplementCuda<DequantizeOp<CUDAContext, 4>>("Fused4BitRowwiseQuantizedToFloat");
});

}  // namespace
}  // namespace doppio::segment
