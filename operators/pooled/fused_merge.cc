// Fuses a merge of pooled embeddings with the permutation that follows into one gather, so that the
// merged matrix is never written.

#include "doppio/core/registry.h"
#include "doppio/operators/pooled/any_device.h"
#include "doppio/operators/pooled/permute.h"

namespace doppio {
namespace {

template <int kLists>
void MergePermuteShapes(ShapeContext& c) {
  int64_t width = 0;
  for (int i = 0; i < c.num_inputs(); i += i == 0 ? 1 + kLists : 1) {
    c.RequireSameType(i, 0);
    c.RequireRank(i, 2);
    c.RequireShape(i, {c.shape(0)[0], c.shape(i)[1]}, 0);
    width = Product(Dims{width + c.shape(i)[1]});
  }
  c.SetOutput(0, c.dtype(0), {c.shape(0)[0], CheckFeatureOrder(c, width, kLists > 0)});
}

void FuseMerges(Graph& graph) {
  for (int merge = 0; merge < graph.size(); ++merge) {
    if (JoiningOf(graph, merge) != Joining::kColumns) continue;
    const int permute = graph.SoleReader(merge);
    if (!PermutesJoined(graph, merge, permute)) continue;
    const Arguments args = graph.args(permute);
    const Graph::Names lists = graph.inputs(permute);
    Graph::Fused fused = {"MergePermute", graph.inputs(merge), graph.outputs(permute)};
    fused.args.emplace_back("allow_duplicates", int{args.Bool("allow_duplicates")});
    if (lists.size() == 1 + kOrderLists && !args.Has("dims") && !args.Has("permute")) {
      fused.type = "MergePermuteByLists";
      fused.inputs.insert(fused.inputs.begin() + 1, lists.begin() + 1, lists.end());
    } else if (lists.size() == 1 && !args.Ints("dims").empty() && !args.Ints("permute").empty()) {
      for (const char* name : {"dims", "permute"}) {
        const std::span<const int64_t> values = args.Ints(name);
        fused.args.emplace_back(name, ArgValue{{values.begin(), values.end()}, {}, {}});
      }
    } else {
      continue;
    }
    graph.Fuse({merge, permute}, fused);
  }
}

// After the lookups, which need no merge at all where they can write the permuted layout.
const FusionRegistration kFusion(3, FuseMerges);

template <int kLists>
void DefineMergePermute(Registry& registry, const char* name) {
  Schema& schema = registry.Define<FromAnyDevice<PermutePooledEmbsOp<CPUContext>, kLists>>(name);
  schema.Input("pooled", "", Residence::kAnywhere);
  for (int i = 0; i < kLists; ++i) schema.Input("list", "", Residence::kHost);
  schema.OptionalInput("pooled", "", Residence::kAnywhere)
      .RepeatInputs()
      .Output("permuted", "")
      .OptionalArg("dims", ArgType::kInts, "")
      .OptionalArg("permute", ArgType::kInts, "")
      .BoolArg("allow_duplicates", false, "")
      .Internal()
      .Shapes(MergePermuteShapes<kLists>);
}

const Registration kRegistration([](Registry& registry) {
  DefineMergePermute<0>(registry, "MergePermute");
  DefineMergePermute<kOrderLists>(registry, "MergePermuteByLists");
});

}  // namespace
}  // namespace doppio
