// Each rank trains the one-process net too, and compares its own part with that.

#include <algorithm>
#include <ranges>

#include "doppio/core/predictor.h"
#include "doppio/operators/autograd/optimizer.h"
#include "doppio/operators/collective/world.h"
#include "doppio/operators/sharding/shard.h"
#include "doppio/tests/support/nets.h"
#include "doppio/tests/support/support.h"
#include "doppio/utils/text.h"

namespace doppio::test {
namespace {

using enum DataType;
using Tensors = std::map<std::string, Tensor>;

// The sample's batch is as large as the layers are wide, so that shapes alone would mislead.
constexpr int64_t kWidth = 4;

Tensors Batch(Random& random, int64_t size) {
  Tensors batch = {{"x", random.Uniform(kFloat, {size, kWidth})},
                   {"label", random.Uniform(kFloat, {size, 1}, 0, 1)},
                   {"class", random.Uniform(kInt32, {size}, 0, kWidth - 1)},
                   {"id", random.Uniform(kInt64, {size}, 0, 8)}};
  for (const std::string k : {"0", "1"}) {
    batch["n" + k] = random.Uniform(kInt32, {size}, 0, 3);
    int64_t count = 0;
    for (const double length : Values(batch["n" + k])) count += length;
    batch["i" + k] = random.Uniform(kInt64, {count}, 0, 8);
    batch["s" + k] = random.Uniform(kFloat, {count});
  }
  return batch;
}

struct Case {
  Names lines;
  // What the plan must come to.
  std::string gathered;
  std::string everywhere = "";
  int buckets = 1;
};

void Compare(Device device, const Case& model, Optimizer optimizer, bool dense = false) {
  const int rank = collective::JoinWorld().rank(), ranks = collective::JoinWorld().size();
  NetDef init = MakeNet({"GaussianFill  t0 shape=[9,4]", "GaussianFill  t1 shape=[11,4]",
                         "GaussianFill  t2 shape=[9,2]", "GaussianFill  t3 shape=[30,6]",
                         "XavierFill  w shape=[4,4]", "XavierFill  b shape=[4]",
                         "XavierFill  v shape=[1,4]", "XavierFill  c shape=[1]",
                         "XavierFill  wide shape=[4,20]", "XavierFill  gain shape=[4]",
                         "GivenTensorIntFill  picks shape=[4] values=[1,2,5,7]"});
  TrainingRequest request = {"loss", optimizer, 0.05F, {}, {}, dense};
  for (const auto& [name, tensor] : RunInitNet(init)) request.weights[name] = tensor.type();
  const NetDef net = MakeTrainingNet(MakeNet(model.lines), request, init);
  Random random(5);
  const Tensors sample = Batch(random, kWidth);
  Facts known = Summarize(init, {}).after;
  const auto made = std::views::keys(known);
  const std::set<std::string> weight_names(made.begin(), made.end());
  for (const auto& [name, tensor] : sample) known[name] = BlobFacts::Of(tensor);
  const sharding::ShardedNets sharded =
      sharding::ShardNet(net, init, Summarize(net, known), weight_names, ranks);

  Names everywhere, inputs;
  const NamedTensors weights = RunInitNet(sharded.inits[rank]);
  for (const sharding::Table& table : sharded.tables) {
    if (table.rank < 0) everywhere.push_back(table.name);
    EXPECT_EQ(std::ranges::count(weights, table.name, &NamedTensors::value_type::first),
              table.rank < 0 || table.rank == rank);
  }
  EXPECT_EQ(Join(everywhere, ","), model.everywhere);
  EXPECT_EQ(Join(sharded.gathered, ","), model.gathered);
  EXPECT_EQ(std::ranges::count(sharded.nets[rank].op(), "Allreduce", &OperatorDef::type),
            model.buckets);

  for (const auto& [name, tensor] : sample) inputs.push_back(name);
  PredictorOptions options;
  options.device = device;
  const Predictor alone(net, RunInitNet(init), inputs, {"loss"});
  const Predictor part(sharded.nets[rank], weights, inputs, {"loss"}, options);
  for (const int64_t size : {7, 2, 11}) {  // with 2, a rank has no example
    const Tensors batch = Batch(random, size);
    const NamedTensors fed(batch.begin(), batch.end());
    EXPECT_TRUE(Close(part.Run(fed)[0], alone.Run(fed)[0], 2e-5)) << size;
  }
  const NamedTensors state = alone.State();
  const Tensors want(state.begin(), state.end());
  for (const auto& [name, tensor] : part.State())
    EXPECT_TRUE(Close(tensor, want.at(name), 2e-4)) << name;
}

// The lines, which make `h` of [batch, 4], and a loss of that.
Names WithLoss(Names lines) {
  lines.insert(lines.end(), {"FC h,v,c logit", "SigmoidCrossEntropyWithLogits logit,label losses",
                             "AveragedLoss losses loss"});
  return lines;
}

DOPPIO_DEVICE_SUITE(Sharding);

TEST_P(Sharding, EveryOptimizerAndKindOfLookup) {
  const Case model = {
      WithLoss({"SparseLengthsSum t0,i0,n0 a", "Relu a a", "Mod i1 hashed divisor=5",
                "SparseLengthsMean t2,hashed,n1 m", "SparseLengthsWeightedSum t3,s1,i1,n1 u",
                "SparseLengthsSum t0,i1,n1 again", "Gather t1,id g",
                "Concat a,m,u,again,g all axis=1", "FC all,wide,b h"}),
      "losses"};
  for (const char* name : {"sgd", "adagrad", "rowwise_adagrad", "adam"}) {
    SCOPED_TRACE(name);
    Compare(device(), model, ParseOptimizer(name));
  }
  Compare(device(), model, Optimizer::kSgd, /*dense=*/true);
}

TEST(ShardedNets, SplitTheOperatorsThatKeepExamplesApart) {
  const Names models[] = {
      {"SparseLengthsSum t0,i0,n0 a", "SparseLengthsSum t1,i1,n1 e", "FC x,w,b d",
       "Concat d,a,e all axis=1 add_axis=1", "BatchMatMul all,all dots trans_b=1",
       "Flatten dots flat", "BatchGather flat,picks h"},
      // One gradient for two tables, and a weight that is used twice.
      {"SparseLengthsSum t0,i0,n0 a", "SparseLengthsSum t1,i1,n1 e", "Sum a,e s", "FC s,w,b d",
       "Tanh d d", "FC d,w,b h"},
      {"MatMul x,w a", "Add a,b a", "Mul a,v a", "ReduceSum a s axes=[1]", "Sub a,s a",
       "Sigmoid a p", "Div a,p a", "LayerNorm a,gain,b n,mean,dev elementwise_affine=1",
       "Softmax n h"},
      {"FCTransposed x,w,b a", "Reshape a r shape=[-1,2,2]", "Transpose r t axes=[0,2,1]",
       "ReduceBackMax t m", "Normalize m m2", "Slice a s starts=[0,1] ends=[-1,3]", "Gelu s s2",
       "MergePooledEmbeddings m2,s2 j", "PermutePooledEmbs j p dims=[1,3] permute=[1,0]",
       "Split p l,k axis=1", "Max l,k big", "Mean l,k mid", "Concat big,mid h axis=-1"},
  };
  for (const Names& lines : models) {
    SCOPED_TRACE(lines.back());
    Compare({}, {WithLoss(lines), "losses"}, Optimizer::kSgd);
  }
}

TEST(ShardedNets, GatherForTheOperatorsThatMixThem) {
  const Case models[] = {
      {WithLoss({"FC x,w,b a", "Dropout a a,mask is_test=0", "FC a,w,b h"}), "a,losses"},
      {WithLoss({"FC x,w,b a", "Normalize a h axis=0"}), "a,losses,h_grad"},
      {WithLoss({"FC x,w,b a", "ReduceMean a m axes=[0]", "Sub a,m h"}), "a,losses", "", 2},
      {WithLoss({"FC x,w,b a", "Transpose a t", "Softmax t s", "Transpose s h"}),
       "a,losses,h_grad"},
      {{"FC x,w,b a", "SoftmaxWithLoss a,class p,loss"}, "a"},
      // [batch] less [batch, 1] is a square.
      {{"FC x,v,c a", "Squeeze a s dims=[1]", "Sub s,label d", "Sqr d e",
        "SumElements e loss average=1"},
       "s"},
  };
  for (const Case& model : models) {
    SCOPED_TRACE(model.lines[1]);
    Compare({}, model, Optimizer::kSgd);
  }
}

TEST(ShardedNets, KeepEverywhereATableThatMoreThanLookupsRead) {
  const Case model = {{"SparseLengthsSum t0,i0,n0 a", "SparseLengthsSum t1,i1,n1 e", "Add a,e s",
                       "FC s,v,c y", "SquaredL2Distance y,label d", "SumElements d fit",
                       "SumSqrElements t0 size", "Add fit,size loss"},
                      "d,a_grad",
                      "t0"};
  Compare({}, model, Optimizer::kAdagrad);
}

}  // namespace
}  // namespace doppio::test
