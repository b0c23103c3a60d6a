// The kernel of Fold, and the CUDA side of the operators that are made of folds and maps.

#include <algorithm>

#include "doppio/core/cuda/launch.cuh"
#include "doppio/core/registry.h"
#include "doppio/operators/elementwise/binary_gradients.h"
#include "doppio/operators/elementwise/binary_ops.h"
#include "doppio/operators/elementwise/fold_ops.h"

namespace doppio {
namespace {

using namespace scalar::formulas;

struct FoldTerms {
  static constexpr int kByValue = 32;

  __device__ Fold::Term operator[](int i) const { return table ? table[i] : by_value[i]; }

  int count;
  const Fold::Term* table;  // for more than go by value
  Fold::Term by_value[kByValue];
};

template <Reduction kKind, bool kWeighted, class T>
struct PacketFold {
  static constexpr int kWidth = 16 / sizeof(T);
  using Value = ComputeType<T>;
  using Policy = scalar::Reducer<kKind>;

  template <int kCount>
  __device__ static void At(const FoldTerms& terms, T* out, int64_t index) {
    Value totals[kCount];
    for (Value& total : totals) total = Policy::template kIdentity<Value>;
#pragma unroll 2
    for (int k = 0; k < terms.count; ++k) {
      const Fold::Term term = terms[k];
      Packet<T, kCount> x = static_cast<const Packet<T, kCount>*>(term.values)[index];
      for (int i = 0; i < kCount; ++i) {
        if constexpr (kWeighted) {
          totals[i] = scalar::MulAdd<Value>(x.at[i], WeightOf<T>(term), totals[i]);
        } else {
          totals[i] = Policy::Combine(totals[i], static_cast<Value>(x.at[i]));
        }
      }
    }
    Packet<T, kCount> result;
    for (int i = 0; i < kCount; ++i) {
      result.at[i] = static_cast<T>(Policy::Finish(totals[i], static_cast<Value>(terms.count)));
    }
    reinterpret_cast<Packet<T, kCount>*>(out)[index] = result;
  }
};

// Folds the first `packets` 16 bytes at a time, and the rest one element at a time. Does nothing if
// it is given a record that holds a fault.
template <class Kernel, class T>
__global__ void FoldTermsKernel(const __grid_constant__ FoldTerms terms, T* out, int64_t packets,
                                int64_t size, const FaultSink::Word* record) {
  if (record && *record != FaultSink::kClear) return;
  for (int64_t i = GlobalThread(); i < packets; i += GlobalThreads()) {
    Kernel::template At<Kernel::kWidth>(terms, out, i);
  }
  for (int64_t i = packets * Kernel::kWidth + GlobalThread(); i < size; i += GlobalThreads()) {
    Kernel::template At<1>(terms, out, i);
  }
}

template <FormulaReader kRead>
void ImplementMap(Registry& registry, std::string_view name) {
  registry.ImplementCuda(name, MakeMapOp<CUDAContext, kRead>);
}

const Registration kRegistration([](Registry& registry) {
  ImplementMap<Plain<NegativeFn>>(registry, "Negative");
  ImplementMap<Plain<AbsFn>>(registry, "Abs");
  ImplementMap<Plain<AbsGradientFn>>(registry, "AbsGradient");
  ImplementMap<Plain<SignFn>>(registry, "Sign");
  ImplementMap<Plain<SqrFn>>(registry, "Sqr");
  ImplementMap<Plain<SqrtFn>>(registry, "Sqrt");
  ImplementMap<Plain<RsqrtFn>>(registry, "Rsqrt");
  ImplementMap<Plain<RsqrtGradientFn>>(registry, "RsqrtGradient");
  ImplementMap<Plain<ExpFn>>(registry, "Exp");
  ImplementMap<Plain<LogFn>>(registry, "Log");
  ImplementMap<Plain<NotFn>>(registry, "Not");
  ImplementMap<Plain<ReluFn>>(registry, "Relu");
  ImplementMap<Plain<ReluGradientFn>>(registry, "ReluGradient");
  ImplementMap<Plain<SigmoidFn>>(registry, "Sigmoid");
  ImplementMap<Plain<SigmoidGradientFn>>(registry, "SigmoidGradient");
  ImplementMap<Plain<TanhFn>>(registry, "Tanh");
  ImplementMap<Plain<TanhGradientFn>>(registry, "TanhGradient");
  ImplementMap<Plain<SoftplusFn>>(registry, "Softplus");
  ImplementMap<Plain<SoftplusGradientFn>>(registry, "SoftplusGradient");
  ImplementMap<Plain<SwishFn>>(registry, "Swish");
  ImplementMap<Plain<SwishGradientFn>>(registry, "SwishGradient");
  ImplementMap<WithFloat<ScaleFn, kScaleArg>>(registry, "Scale");
  ImplementMap<WithFloat<ReplaceNaNFn, kValueArg>>(registry, "ReplaceNaN");
  ImplementMap<WithFloat<LeakyReluFn, kAlphaArg>>(registry, "LeakyRelu");
  ImplementMap<WithFloat<EluFn, kAlphaArg>>(registry, "Elu");
  ImplementMap<WithFloat<LogitFn, kEpsArg>>(registry, "Logit");
  ImplementMap<WithFloat<LogitGradientFn, kEpsArg>>(registry, "LogitGradient");
  ImplementMap<RectifierGradient<LeakyReluGradientFn>>(registry, "LeakyReluGradient");
  ImplementMap<RectifierGradient<EluGradientFn>>(registry, "EluGradient");
  ImplementMap<ExactOrFast<GeluFn, FastGeluFn>>(registry, "Gelu");
  ImplementMap<ExactOrFast<GeluGradientFn, FastGeluGradientFn>>(registry, "GeluGradient");
  ImplementMap<ReadMod>(registry, "Mod");
  registry.ImplementCuda<ClipOp<CUDAContext, ClipFn>>("Clip");
  registry.ImplementCuda<ClipOp<CUDAContext, ClipGradientFn>>("ClipGradient");
  registry.ImplementCuda<PassThroughOp<CUDAContext>>("StopGradient");

  registry.ImplementCuda("Add", MakeBinaryOp<CUDAContext, AddFn>);
  registry.ImplementCuda("Sub", MakeBinaryOp<CUDAContext, SubFn>);
  registry.ImplementCuda("Mul", MakeBinaryOp<CUDAContext, MulFn>);
  registry.ImplementCuda("EQ", MakeBinaryOp<CUDAContext, EqualFn>);
  registry.ImplementCuda("NE", MakeBinaryOp<CUDAContext, UnequalFn>);
  registry.ImplementCuda("LT", MakeBinaryOp<CUDAContext, LessFn>);
  registry.ImplementCuda("LE", MakeBinaryOp<CUDAContext, LessOrEqualFn>);
  registry.ImplementCuda("GT", MakeBinaryOp<CUDAContext, GreaterFn>);
  registry.ImplementCuda("GE", MakeBinaryOp<CUDAContext, GreaterOrEqualFn>);
  registry.ImplementCuda("And", MakeBinaryOp<CUDAContext, AndFn>);
  registry.ImplementCuda("Or", MakeBinaryOp<CUDAContext, OrFn>);
  registry.ImplementCuda<DivOp<CUDAContext>>("Div");
  registry.ImplementCuda("Pow", MakePowOp<CUDAContext>);
  registry.ImplementCuda("AddGradient", MakeBinaryGradientOp<CUDAContext, Arithmetic::kAdd>);
  registry.ImplementCuda("SubGradient", MakeBinaryGradientOp<CUDAContext, Arithmetic::kSub>);
  registry.ImplementCuda("MulGradient", MakeBinaryGradientOp<CUDAContext, Arithmetic::kMul>);
  registry.ImplementCuda("DivGradient", MakeBinaryGradientOp<CUDAContext, Arithmetic::kDiv>);

  registry.ImplementCuda<FoldOp<CUDAContext, Reduction::kSum>>("Sum");
  registry.ImplementCuda<FoldOp<CUDAContext, Reduction::kMean>>("Mean");
  registry.ImplementCuda<FoldOp<CUDAContext, Reduction::kMax>>("Max");
  registry.ImplementCuda<FoldOp<CUDAContext, Reduction::kMin>>("Min");
  registry.ImplementCuda<ExtremumGradientOp<CUDAContext>>("MaxGradient");
  registry.ImplementCuda<ExtremumGradientOp<CUDAContext>>("MinGradient");
  registry.ImplementCuda<MeanGradientOp<CUDAContext>>("MeanGradient");
  registry.ImplementCuda<WeightedSumOp<CUDAContext>>("WeightedSum");
  registry.ImplementCuda<WeightedSumGradientOp<CUDAContext>>("WeightedSumGradient");
});

}  // namespace

void Fold::Run(Tensor& out, CUDAContext& context) {
  const int64_t size = out.numel();
  if (size == 0) return;
  FoldTerms terms = {static_cast<int>(terms_.size()), nullptr, {}};
  if (terms.count <= FoldTerms::kByValue) {
    std::copy(terms_.begin(), terms_.end(), terms.by_value);
  } else {
    if (uploaded_ != terms_) {
      table_.Upload(context.device(), terms_.data(), terms.count);
      uploaded_ = terms_;
    }
    terms.table = table_.data<Term>();
  }
  int alignment = CommonAlignment(out.raw_data());
  for (const Term& term : terms_) alignment = CommonAlignment(alignment, term.values);
  // A weighted sum in place is a step of gradient descent. On the CPU, the net would have stopped
  // before it after a bad id. This guard checks nothing, and only finds the record.
  const bool updates = weighted_ && std::ranges::count(terms_, out.raw_data(), &Term::values) > 0;
  const FaultSink::Word* record = updates ? context.Guard({}).record : nullptr;
  DispatchOn(out.dtype(), [&]<Reduction kKind, bool kWeighted, class T>() {
    using Kernel = PacketFold<kKind, kWeighted, T>;
    const int64_t packets = alignment == 16 ? size / Kernel::kWidth : 0;
    Launch(context.device(), {GridFor(packets > 0 ? packets : size)}, FoldTermsKernel<Kernel, T>,
           terms, out.mutable_data<T>(), packets, size, record);
  });
}

}  // namespace doppio
