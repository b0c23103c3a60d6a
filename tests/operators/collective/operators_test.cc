// Every rank runs every test, and draws all ranks' inputs from one seed.

#include <algorithm>
#include <numeric>

#include "doppio/operators/autograd/backward.h"
#include "doppio/operators/collective/world.h"
#include "doppio/tests/support/nets.h"
#include "doppio/tests/support/support.h"

namespace doppio::test {
namespace {

using enum DataType;
using collective::FirstRow;
using collective::JoinWorld;
using Tensors = std::vector<Tensor>;

struct Leaving : testing::Environment {
  void TearDown() override { JoinWorld().Leave(); }
};
const testing::Environment* const kLeaving = testing::AddGlobalTestEnvironment(new Leaving);

constexpr int kRanks = 3;

int Rank() { return JoinWorld().rank(); }

Tensor SumOf(const Tensors& parts) {
  std::vector<double> sums(parts[0].numel());
  for (const Tensor& part : parts)
    std::ranges::transform(sums, Values(part), sums.begin(), std::plus());
  return MakeTensor(parts[0].dtype(), parts[0].shape(), sums);
}

Tensor Share(const Tensor& whole, int rank) {
  const int64_t rows = whole.size(0);
  return whole.Slice(0, FirstRow(rows, rank, kRanks), FirstRow(rows, rank + 1, kRanks));
}

DOPPIO_DEVICE_SUITE(Collective);

TEST_P(Collective, AllreduceAddsUpEachTensorOfItsBucket) {
  ASSERT_EQ(JoinWorld().size(), kRanks);
  Random random(1);
  OpRunner op(device(), "Allreduce", "", 3);
  op.InPlace(1, 1);
  for (const DataType dtype : {kFloat, kDouble, kFloat16, kBFloat16, kInt32, kInt64, kFloat}) {
    Tensors own, sums;
    for (int i = 0; i < 3; ++i) {
      const Dims shape = random.Shape(i, 0, 40);
      Tensors all(kRanks);
      for (Tensor& part : all) part = random.Uniform(dtype, shape, -9, 9);
      own.push_back(all[Rank()]);
      sums.push_back(SumOf(all));
    }
    const Tensors got = op.Run(own);
    for (int i = 0; i < 3; ++i)
      EXPECT_TRUE(Close(got[i], sums[i], Tolerance(dtype))) << ToString(dtype);
  }
  // In bfloat16, 256 + 1 is 256.
  EXPECT_EQ(Values(RunOp(device(), "Allreduce", {MakeTensor(kBFloat16, {}, {Rank() ? 1.0 : 256})})),
            std::vector<double>{258});
}

TEST_P(Collective, MovesEveryTypeWithUnevenRowsAndWidths) {
  Random random(2);
  OpRunner gather(device(), "Allgather"), local(device(), "LocalRows");
  for (int round = 0; round < 26; ++round) {
    const auto dtype = static_cast<DataType>(round % 13);
    int64_t starts[kRanks + 1] = {}, widths[kRanks];
    for (int r = 0; r < kRanks; ++r) starts[r + 1] = starts[r] + (widths[r] = random.Int(0, 5));
    const Tensor whole = random.Uniform(dtype, {random.Int(0, 8), starts[kRanks]}, 0, 99);
    const Tensor rows = Share(whole, Rank());
    const Tensor columns = whole.Slice(1, starts[Rank()], starts[Rank() + 1]);
    const std::string args = Format("widths=[{},{},{}]", widths[0], widths[1], widths[2]);
    EXPECT_TRUE(Close(local.Run({whole})[0], rows)) << round;
    EXPECT_TRUE(Close(gather.Run({rows})[0], whole)) << round;
    EXPECT_TRUE(Close(RunOp(device(), "Alltoall", {columns}, args), rows)) << round;
    EXPECT_TRUE(Close(RunOp(device(), "AlltoallGradient", {rows}, args), columns)) << round;
    const int root = round % kRanks;
    const Tensor own = Rank() == root ? whole : RunOp({}, "FillLike", {whole});
    EXPECT_TRUE(Close(RunOp(device(), "Broadcast", {own}, Format("root={}", root)), whole))
        << round;
  }
}

// They are linear, so over all ranks <dy, f(x)> = <f'(dy), x>.
TEST_P(Collective, GradientsAreAdjoint) {
  Random random(3 + Rank());
  const auto dot = [](const Tensor& a, const Tensor& b) {
    const std::vector<double> x = Values(a), y = Values(b);
    EXPECT_EQ(a.shape(), b.shape());
    const double own = std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
    return RunOp({}, "Allreduce", {MakeTensor(kDouble, {}, {own})});
  };
  const std::pair<const char*, Dims> cases[] = {{"Allreduce x y", {4, 3}},
                                                {"Broadcast x y root=1", {5}},
                                                {"Allgather x y", {2 * Rank(), 3}},
                                                {"Alltoall x y widths=[1,2,3]", {7, Rank() + 1}}};
  for (const auto& [line, shape] : cases) {
    NetOptions options;
    options.device = device();
    Workspace workspace;
    workspace.Feed("x", random.Uniform(kDouble, shape));
    const NetDef forward = MakeNet({line});
    workspace.RunNetOnce(forward, options);
    workspace.Feed("dy", random.Uniform(kDouble, workspace.Fetch("y").shape()));
    workspace.RunNetOnce(AddGradients(forward, {.outputs = {"y"}, .output_gradients = {"dy"}}).net,
                         options);
    const Tensor want = dot(workspace.Fetch("dy"), workspace.Fetch("y"));
    EXPECT_TRUE(Close(dot(workspace.Fetch("x_grad"), workspace.Fetch("x")), want, 1e-12)) << line;
  }
}

TEST(Ranks, ThatDisagreeAreAllToldAndCanGoOn) {
  const bool odd = Rank() == 2;
  const Tensor x = MakeTensor(kFloat, {1, 2}, {1, 2});
  const auto refuses = [](const char* type, const Tensor& input, const char* args,
                          const char* text) {
    return Refuses([&] { RunOp({}, type, {input}, args); }, text);
  };
  EXPECT_TRUE(refuses("Allreduce", odd ? x.View({2, 1}) : x, "",
                      "rank 0 is at Allreduce of float32 [1, 2] into \"y0\", but rank 2 is at "
                      "Allreduce of float32 [2, 1]"));
  EXPECT_TRUE(refuses(odd ? "Allgather" : "Allreduce", x, "", "rank 2 is at Allgather"));
  EXPECT_TRUE(refuses("Allgather", odd ? x.To(kInt32) : x, "", "rank 2 is at Allgather of int32"));
  EXPECT_TRUE(refuses("Allgather", odd ? x.View({2, 1}) : x, "", "disagree"));
  EXPECT_TRUE(refuses("Broadcast", x, odd ? "root=1" : "", "rank 2 is at Broadcast (1)"));
  EXPECT_TRUE(refuses("Alltoall", odd ? x.Expand({4, 2}) : x, "widths=[2,2,2]", "[4, 2]"));
  EXPECT_TRUE(refuses("Alltoall", x, "widths=[3,3,3]", "but the width of rank"));
  EXPECT_TRUE(refuses("Alltoall", x, "widths=[2,2,2,-1]", "negative"));
  EXPECT_TRUE(refuses("Alltoall", x, "widths=[2,2,2,2]", "of 4, but runs on rank"));
  EXPECT_TRUE(refuses("AlltoallGradient", x, "widths=[1,1]", "of 2, but runs on rank"));
  EXPECT_TRUE(refuses("Broadcast", x, "root=3", "the last rank is 2"));
  EXPECT_TRUE(refuses("LocalRows", x, "rank=0 ranks=0", "written for 0 ranks"));
  EXPECT_EQ(Values(RunOp({}, "Allreduce", {x})), (std::vector<double>{3, 6}));
}

TEST(Ranks, AllocateNothingInAWarmRun) {
  for (const std::string type :
       {"Allreduce", "Broadcast", "Allgather", "LocalRows", "Alltoall", "AlltoallGradient"}) {
    const bool has_widths = type.starts_with("Alltoall");
    OpRunner op({}, type,
                !has_widths          ? ""
                : type == "Alltoall" ? "widths=[6,6,6]"
                                     : "widths=[1,2,3]");
    for (int i = 0; i < 2; ++i)
      op.Run({MakeTensor(kFloat16, {1, 6}, {1, 2, 3, 4, 5, 6}).Expand({4, 6}).Clone()});
    EXPECT_EQ(op.AllocationsOfWarmRun(), 0) << type;
  }
}

}  // namespace
}  // namespace doppio::test
