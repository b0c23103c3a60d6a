// Fuses chains of elementwise operators on float tensors of one shape. The values pass from step to
// step in blocks that stay in the first-level cache, through the kernels that the operators use.

#include "doppio/operators/elementwise/fused_chain.h"

#include <algorithm>
#include <array>

#include "doppio/core/graph.h"
#include "doppio/core/registry.h"
#include "doppio/operators/elementwise/map.h"

namespace doppio {
namespace {

using namespace chain;

class ElementwiseChainOp final : public Operator<CPUContext> {
 public:
  explicit ElementwiseChainOp(const Arguments& args) {
    const std::span<const int64_t> steps = args.Ints("steps");
    for (size_t i = 0; i < steps.size(); i += 3) {
      const VectorKernel kernel =
          FindVectorKernel({static_cast<int>(steps[i]), {}}, DataType::kFloat);
      steps_.push_back({kernel.function, static_cast<int32_t>(steps[i + 1] + 1),
                        static_cast<int32_t>(steps[i + 2] + 1)});
      lanes_ = kernel.lanes;
    }
  }

  void Run(const Operands& io, CPUContext&) override {
    const int64_t size = io.output(0).numel();
    const int64_t grain = kBlock * CeilDiv<int64_t>(8, steps_.size());
    ParallelFor(size, grain, [&](int64_t begin, int64_t end) {
      for (; begin < end; begin += kBlock) RunBlock(io, begin, std::min(kBlock, end - begin));
    });
  }

 private:
  static constexpr int64_t kBlock = 1024, kMaxLanes = VectorKernel::kMaxVectorBytes / sizeof(float);
  // So few elements are first padded to whole vectors: a last vector that overlapped the one before
  // could not be loaded from the stores of the step before, and would wait for them.
  static constexpr int64_t kSmallBlock = 8 * kMaxLanes;

  struct Step {
    VectorKernel::Function function;
    int32_t a, b;  // among the sources, of which the first is the carried value
  };

  void RunBlock(const Operands& io, int64_t begin, int64_t size) const {
    alignas(64) float buffers[2][kBlock];
    alignas(64) float padded[kMaxInputs][kSmallBlock];
    const bool pads = size <= kSmallBlock && size % lanes_ != 0;
    const int64_t count = pads ? RoundUp(size, lanes_) : size;
    char* sources[1 + kMaxInputs] = {};
    for (int i = 0; i < io.num_inputs(); ++i) {
      const float* values = io.input(i).data<float>() + begin;
      if (pads) std::fill(std::copy_n(values, size, padded[i]), padded[i] + count, values[0]);
      sources[1 + i] = reinterpret_cast<char*>(pads ? padded[i] : const_cast<float*>(values));
    }
    float* out = io.output(0).mutable_data<float>() + begin;
    const Constants none;
    for (size_t i = 0; i < steps_.size(); ++i) {
      float* to = i + 1 == steps_.size() && !pads ? out : buffers[i % 2];
      char* const data[] = {reinterpret_cast<char*>(to), sources[steps_[i].a],
                            sources[steps_[i].b]};
      steps_[i].function(data, count, &none, false);
      sources[0] = data[0];
    }
    if (pads) std::copy_n(reinterpret_cast<float*>(sources[0]), size, out);
  }

  std::vector<Step> steps_;
  int64_t lanes_ = 0;
};

void ElementwiseChainShapes(ShapeContext& c) {
  for (int i = 0; i < c.num_inputs(); ++i) {
    c.RequireType(i, DataType::kFloat);
    c.RequireShape(i, c.shape(0), 0);
  }
  c.SetOutput(0, DataType::kFloat, c.shape(0));
}

template <class... Fs>
int FormulaAt(TypeList<Fs...>, int64_t index) {
  static_assert(sizeof...(Fs) == std::size(kNames));
  return std::array{kFormulaId<Fs>...}[index];
}

// -1 unless the operator can be a step.
int FormulaOfStep(const Graph& graph, int op) {
  const auto* step =
      std::ranges::find_if(kNames, [&](const char* name) { return graph.Is(op, name); });
  if (step == std::end(kNames)) return -1;
  // These ask for broadcasting, so the chain would decline.
  for (const char* name : {"broadcast", "axis", "axis_str"}) {
    if (graph.inputs(op).size() == 2 && graph.args(op).Has(name)) return -1;
  }
  return FormulaAt(Formulas{}, step - kNames);
}

void FuseChains(Graph& graph) {
  for (int first = 0; first < graph.size(); ++first) {
    std::vector<int> ops;
    Graph::Fused fused = {"ElementwiseChain"};
    ArgValue steps;
    for (int op = first; fused.inputs.size() + 2 <= kMaxInputs; op = graph.SoleReader(op)) {
      const int formula = FormulaOfStep(graph, op);
      if (formula < 0 || graph.device(op) != graph.device(first)) break;
      if (!graph.device(op).is_cpu() && ops.size() == kMaxStepsOnGpu) break;
      steps.ints.push_back(formula);
      const Graph::Names inputs = graph.inputs(op);
      for (const int i : {0, static_cast<int>(inputs.size()) - 1}) {
        const bool carried = !ops.empty() && graph.Producer(op, i) == ops.back();
        const int64_t input = std::ranges::find(fused.inputs, inputs[i]) - fused.inputs.begin();
        if (!carried && input == std::ssize(fused.inputs)) fused.inputs.push_back(inputs[i]);
        steps.ints.push_back(carried ? kCarried : input);
      }
      ops.push_back(op);
    }
    if (ops.size() < 2) continue;
    fused.outputs = graph.outputs(ops.back());
    fused.args = {{"steps", steps}};
    // Trying each shorter tail of a chain that cannot be fused would take quadratic time.
    if (!graph.Fuse(ops, fused)) first = ops.back();
  }
}

const FusionRegistration kFusion(1, FuseChains);

const Registration kRegistration([](Registry& registry) {
  registry.Define<ElementwiseChainOp>("ElementwiseChain")
      .Input("input", "")
      .RepeatInputs()
      .Output("output", "")
      .RequiredArg("steps", ArgType::kInts, "For each: a formula, and where its two operands are.")
      .Internal()
      .Shapes(ElementwiseChainShapes);
});

}  // namespace
}  // namespace doppio
