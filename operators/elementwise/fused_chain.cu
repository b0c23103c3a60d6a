// ElementwiseChain on a GPU: one kernel, in which a thread carries 16 bytes through all steps in
// its registers. All threads take the same branches.

#include "doppio/operators/elementwise/fused_chain.h"

#include "doppio/core/cuda/launch.cuh"
#include "doppio/core/registry.h"

namespace doppio::chain {
namespace {

constexpr int kWidth = 4;
using Floats = Packet<float, kWidth>;

struct Program {
  struct Step {
    int8_t formula, a, b;
  };

  const float* inputs[kMaxInputs];
  float* out;
  int64_t size;
  bool aligned;
  int num_steps;
  Step steps[kMaxStepsOnGpu];
};

template <class F>
__device__ bool Try(int formula, Floats& a, [[maybe_unused]] const Floats& b) {
  if (formula != kFormulaId<F>) return false;
#pragma unroll
  for (int i = 0; i < kWidth; ++i) {
    if constexpr (F::kArity == 1) {
      a.at[i] = F()(a.at[i]);
    } else {
      a.at[i] = F()(a.at[i], b.at[i]);
    }
  }
  return true;
}

template <class... Fs>
__device__ Floats Apply(TypeList<Fs...>, int formula, Floats a, const Floats& b) {
  (void)(Try<Fs>(formula, a, b) || ...);
  return a;
}

__global__ void ChainKernel(const __grid_constant__ Program program) {
  for (int64_t at = GlobalThread() * kWidth; at < program.size; at += GlobalThreads() * kWidth) {
    const int64_t count = program.size - at;
    const bool whole = program.aligned && count >= kWidth;
    Floats carried = {};
    const auto operand = [&](int input) {
      if (input == kCarried) return carried;
      const float* from = program.inputs[input] + at;
      Floats values;
      if (whole) {
        values = *reinterpret_cast<const Floats*>(from);
      } else {
#pragma unroll
        for (int i = 0; i < kWidth; ++i) values.at[i] = from[i < count ? i : 0];
      }
      return values;
    };
    for (int i = 0; i < program.num_steps; ++i) {
      const Program::Step step = program.steps[i];
      const Floats a = operand(step.a);
      carried = Apply(Formulas{}, step.formula, a, step.b == step.a ? a : operand(step.b));
    }
    if (whole) {
      *reinterpret_cast<Floats*>(program.out + at) = carried;
      continue;
    }
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if (i < count) program.out[at + i] = carried.at[i];
    }
  }
}

class ElementwiseChainOp final : public Operator<CUDAContext> {
 public:
  explicit ElementwiseChainOp(const Arguments& args) {
    const std::span<const int64_t> steps = args.Ints("steps");
    for (size_t i = 0; i < steps.size(); i += 3) {
      program_.steps[program_.num_steps++] = {static_cast<int8_t>(steps[i]),
                                              static_cast<int8_t>(steps[i + 1]),
                                              static_cast<int8_t>(steps[i + 2])};
    }
  }

  void Run(const Operands& io, CUDAContext& context) override {
    program_.size = io.output(0).numel();
    if (program_.size == 0) return;
    program_.out = io.output(0).mutable_data<float>();
    int alignment = CommonAlignment(program_.out);
    for (int i = 0; i < io.num_inputs(); ++i) {
      program_.inputs[i] = io.input(i).data<float>();
      alignment = CommonAlignment(alignment, program_.inputs[i]);
    }
    program_.aligned = alignment == 16;
    Launch(context.device(), {GridFor(program_.size, kWidth * kBlockSize)}, ChainKernel, program_);
  }

 private:
  Program program_ = {};
};

const Registration kRegistration([](Registry& registry) {
  registry.ImplementCuda<ElementwiseChainOp>("ElementwiseChain");
});

}  // namespace
}  // namespace doppio::chain
