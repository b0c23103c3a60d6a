// A lookup's gradient repeats each bag's row for all of its ids, and an optimizer then adds up the
// rows of equal ids. Fused, those sums read the bags' rows, which are few enough to stay in cache.

#include "doppio/core/graph.h"
#include "doppio/core/registry.h"
#include "doppio/operators/segment/reduce_ops.h"

namespace doppio::segment {
namespace {

enum Input { kGradient, kLengths, kIds, kGroups, kTable };

class SumOfBagsOp final : public Operator<CPUContext> {
 public:
  void Run(const Operands& io, CPUContext& context) override {
    Tensor& out = io.output(0);
    const Tensor& lengths = io.input(kLengths);
    const int64_t positions = io.input(kGroups).numel();
    bags_.FromLengths(context, lengths, kLengths, positions);
    groups_.FromIds(Device::Cpu(), io.input(kGroups), out.size(0), /*sorted=*/false);
    int64_t* const bag_of = ids_.Reserve<int64_t>(Device::Cpu(), 2 * positions);
    int64_t* const by_group = bag_of + positions;
    ForEachPosition(context, bags_.offsets(), lengths.numel(), positions,
                    WriteSegmentId<int64_t>{bag_of});
    ForEachIndex(context, positions, 24,
                 ReorderIds{{.wide = bag_of}, {.wide = groups_.order()}, by_group});
    ReduceSegments(context,
                   {.table = Table::Of(io.input(kGradient)),
                    .positions = positions,
                    .segments = out.size(0),
                    .offsets = groups_.offsets(),
                    .ids = {.wide = by_group},
                    .out = out.raw_mutable_data()},
                   partials_);
  }

 private:
  Segments bags_;
  Segments groups_;
  Scratch ids_;
  Scratch partials_;
};

void SumOfBagsShapes(ShapeContext& c) {
  c.RequireType(kGradient, DataType::kFloat);
  c.RequireType(kTable, DataType::kFloat);  // so that CastLike has nothing to do
  c.RequireRank(kGradient, 1, kMaxRank);
  for (const int list : {kLengths, kIds, kGroups}) {
    c.RequireType(list, IndexTypes{});
    c.RequireRank(list, 1);
  }
  Dims shape = c.shape(kGradient);
  DOPPIO_ENFORCE(shape[0] > 0 && shape[0] == c.numel(kLengths) && c.numel(kIds) == c.numel(kGroups),
                 "the sizes do not fit");
  shape[0] = CountUnsortedSegments(c, kGroups, -1);
  c.SetOutput(0, DataType::kFloat, shape);
}

void FuseGradients(Graph& graph) {
  for (int op = 0; op < graph.size(); ++op) {
    if (!graph.Is(op, "LengthsIndicesInGradientSumGradient")) continue;
    const int cast = graph.SoleReader(op);
    if (!graph.Is(cast, "CastLike") || graph.Producer(cast, 0) != op) continue;
    const int sum = graph.SoleReader(cast);
    if (!graph.Is(sum, "UnsortedSegmentSum") || graph.Producer(sum, 0) != cast ||
        graph.args(sum).Int("num_segments") != -1) {
      continue;
    }
    Graph::Names inputs = graph.inputs(op);
    inputs.insert(inputs.end(), {graph.inputs(sum)[1], graph.inputs(cast)[1]});
    graph.Fuse({op, cast, sum}, {"SumOfBags", inputs, graph.outputs(sum)});
  }
}

const FusionRegistration kFusion(1, FuseGradients);

const Registration kRegistration([](Registry& registry) {
  registry.Define<SumOfBagsOp>("SumOfBags")
      .Input("gradient", "A row for each bag.")
      .Input("lengths", "")
      .Input("indices", "Only their number is read.")
      .Input("groups", "The output row of each position.", Residence::kHost)
      .Input("table", "Only its type is read.")
      .Output("output", "")
      .Internal()
      .Shapes(SumOfBagsShapes);
});

}  // namespace
}  // namespace doppio::segment
