// On a GPU, folds the chain that follows a convolution into its weights and its epilogue. Images
// keep the net's order there.

#include "doppio/core/registry.h"
#include "doppio/operators/vision/chain.h"
#include "doppio/operators/vision/on_cpu.h"

namespace doppio::vision {
namespace {

bool FuseChain(Graph& graph, const Chain& chain) {
  const int conv = chain.ops.front();
  const Graph::Names inputs = graph.inputs(conv);
  Graph::Fused fused = {
      .type = "FusedConv", .outputs = graph.outputs(chain.ops.back()), .may_decline = false};
  fused.inputs = {inputs[0], graph.AddConstant(inputs[1] + "_folded", FoldedFilter(chain)),
                  graph.AddConstant(inputs[1] + "_bias", FoldedBias(chain))};
  if (const auto [op, input] = chain.residual; op >= 0)
    fused.inputs.push_back(graph.inputs(op)[input]);
  const Arguments args = graph.args(conv);
  for (const Schema::Arg& arg : FindOperator("Conv").schema.args()) {
    if (!arg.supported || !args.Has(arg.name)) continue;
    const auto ints = args.Ints(arg.name);
    const auto strings = args.Strings(arg.name);
    fused.args.emplace_back(
        arg.name, ArgValue{{ints.begin(), ints.end()}, {}, {strings.begin(), strings.end()}});
  }
  const auto [slope, low, high] = chain.activation;
  fused.args.emplace_back("activation", ArgValue{{}, {slope, low, high}, {}});
  return graph.Fuse(chain.ops, fused);
}

void FuseConvolutions(Graph& graph) {
  for (int op = 0; op < graph.size(); ++op) {
    if (!graph.Is(op, "Conv") || graph.device(op).is_cpu()) continue;
    const std::optional<ConstantConv> conv = MatchConv(graph, op);
    // It cannot decline, so it leaves an Add of two images alone: that might broadcast.
    const auto is_sure = [&](int next) {
      return !graph.Is(next, "Add") || graph.Constant(next, 1);
    };
    for (int end = graph.size(); conv;) {
      const Chain chain =
          MatchChain(graph, op, conv->order, [&](int next) { return next < end && is_sure(next); });
      if (chain.ops.size() < 2 || FuseChain(graph, chain)) break;
      end = chain.ops.back();
    }
  }
}

const FusionRegistration kFusion(0, FuseConvolutions);

const Registration kRegistration([](Registry& registry) {
  ConvArgs(registry.Define("FusedConv", MakeFusedConv<CpuConvolution>), false)
      .Input("input", "")
      .Input("filter", "")
      .Input("bias", "")
      .OptionalInput("residual", "")
      .Output("output", "")
      .RequiredArg("activation", ArgType::kFloats, "The members of an Activation.")
      .Internal()
      .Shapes([](ShapeContext& c) { ConvShapes(c, false); });
});

}  // namespace
}  // namespace doppio::vision
