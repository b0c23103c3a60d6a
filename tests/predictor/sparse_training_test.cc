// The fusion of a lookup's gradient with the sums of repeated ids, against the net as written.

#include <algorithm>

#include "doppio/core/predictor.h"
#include "doppio/operators/autograd/optimizer.h"
#include "doppio/tests/support/nets.h"
#include "doppio/tests/support/support.h"

namespace doppio::test {
namespace {

using enum DataType;

TEST(SumOfBags, TrainsToTheSameBits) {
  Random random(1);
  for (int trial = 0; trial < 12; ++trial) {
    const ScopedThreads threads(1 + trial % 3);
    const Tensor table = random.Uniform(kFloat, {random.Int(1, 300), random.Int(1, 70)});
    NetDef init;
    const NetDef net = MakeTrainingNet(
        MakeNet({"SparseLengthsSum table,ids,lengths pooled", "SumSqrElements pooled loss"}),
        {"loss", Optimizer::kAdagrad, 0.1F, {{"table", table.type()}}}, init);
    const auto make = [&](bool optimize) {
      NamedTensors weights = RunInitNet(init);
      weights.emplace_back("table", table);
      return Predictor(net, weights, {"ids", "lengths"}, {"loss"}, {{}, optimize});
    };
    const Predictor fused = make(true), written = make(false);
    for (const int64_t bags : {random.Int(1, 400), int64_t{0}, int64_t{1}}) {
      const Tensor lengths = random.Uniform(kInt32, {bags}, 0, trial);
      int64_t count = 0;
      for (const int32_t length : lengths.values<int32_t>()) count += length;
      const NamedTensors batch = {
          {"lengths", lengths},
          {"ids", random.Uniform(trial % 2 ? kInt32 : kInt64, {count}, 0, table.size(0) - 1)}};
      std::vector<Tensor> outputs;
      EXPECT_TRUE(std::ranges::contains(fused.Profile(batch, outputs), "SumOfBags",
                                        &OperatorProfile::type));
      written.Run(batch);
      const NamedTensors got = fused.State(), want = written.State();
      for (size_t i = 0; i < want.size(); ++i)
        EXPECT_EQ(Values(got[i].second), Values(want[i].second)) << want[i].first;
    }
  }
}

}  // namespace
}  // namespace doppio::test
