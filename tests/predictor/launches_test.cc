// What a Predictor asks of a GPU in each call.

#include <cuda_sim.h>

#include <latch>
#include <thread>

#include "doppio/core/predictor.h"
#include "doppio/core/streams.h"
#include "doppio/tests/support/nets.h"
#include "doppio/tests/support/support.h"

namespace doppio::test {
namespace {

using enum DataType;

struct Recommender {
  // The request's number of ids is `length` for each example.
  void Call(int64_t batch, int64_t length) {
    predictor.Run({{"ids", random.Uniform(kInt64, {batch * length}, 0, 8)},
                   {"lengths", random.Uniform(kInt32, {batch}, length, length)},
                   {"dense", random.Uniform(kFloat, {batch, 4})}},
                  outputs);
  }

  Random random{1};
  Predictor predictor{MakeNet({"FC dense,w,b h", "Relu h h", "SparseLengthsSum table,ids,lengths p",
                               "Mul h,p m", "Concat h,m c,sizes axis=1", "Flatten c flat",
                               "Softmax flat s", "ReduceBackMax s y"}),
                      {{"w", random.Uniform(kFloat, {4, 4})},
                       {"b", random.Uniform(kFloat, {4})},
                       {"table", random.Uniform(kFloat, {9, 4})}},
                      {"ids", "lengths", "dense"},
                      {"y"},
                      {{Device::Cuda(), {}}, true, Device::Cpu()}};
  std::vector<Tensor> outputs;
};

TEST(Launches, ASteadyCallIsOneUploadAndGraphs) {
  Recommender model;
  for (int call = 0; call < 6; ++call) model.Call(3, 2);
  const cuda_sim::Counts before = cuda_sim::CountsSoFar();
  model.Call(3, 2);
  const cuda_sim::Counts after = cuda_sim::CountsSoFar();
  EXPECT_EQ(after.kernels, before.kernels);
  EXPECT_EQ(after.allocations, before.allocations);
  EXPECT_EQ(after.replays - before.replays, 1);
  // The inputs; the checks' record and the output, each with its wait.
  EXPECT_EQ(after.copies - before.copies, 3);
  EXPECT_EQ(after.waits - before.waits, 2);
}

TEST(Launches, VaryingIdCountsLeaveTheGraphsAlone) {
  Recommender model;
  for (int call = 0; call < 250; ++call) model.Call(3, call < 6 ? 9 : model.random.Int(0, 9));
  const cuda_sim::Counts before = cuda_sim::CountsSoFar();
  for (int call = 0; call < 50; ++call) model.Call(3, call % 10);
  const cuda_sim::Counts after = cuda_sim::CountsSoFar();
  EXPECT_EQ(after.captures, before.captures);
  EXPECT_EQ(after.allocations, before.allocations);
  EXPECT_LE(after.kernels - before.kernels, 50 * 2);
  EXPECT_EQ(after.replays - before.replays, 50 * 2);
}

TEST(Launches, ShapesThatSettleBrieflyAreSeldomCaptured) {
  Recommender model;
  const cuda_sim::Counts before = cuda_sim::CountsSoFar();
  for (int call = 0; call < 200; ++call) model.Call(1 + call / 5 % 2, 1);
  EXPECT_LE(cuda_sim::CountsSoFar().captures - before.captures, 6);
}

TEST(Launches, AWeightThatTwoGpusReadIsCopiedOnce) {
  NetDef net = MakeNet({"Add x,w a", "Mul z,w b"});
  for (int op = 0; op < 2; ++op) {
    net.mutable_op(op)->mutable_device_option()->set_device_type(PROTO_CUDA);
    net.mutable_op(op)->mutable_device_option()->set_device_id(2 * op);
  }
  const Tensor two = Tensor::From<float>({1}, {2}), three = Tensor::From<float>({1}, {3});
  const Predictor predictor(net, {{"w", three}}, {"x", "z"}, {"a", "b"},
                            {{}, false, Device::Cpu()});
  predictor.Run({{"x", two}, {"z", two}});
  const int64_t before = cuda_sim::CountsSoFar().copies;
  const std::vector<Tensor> outputs = predictor.Run({{"x", two}, {"z", three}});
  EXPECT_EQ(cuda_sim::CountsSoFar().copies - before, 4);
  EXPECT_EQ(outputs[0].values<float>()[0], 5);
  EXPECT_EQ(outputs[1].values<float>()[0], 9);
}

TEST(Launches, ThreadsInTheirOwnStreamsDoNotShareOne) {
  constexpr int kThreads = 6;  // more than the pool has from other tests
  const Tensor seed = Tensor::From<float>({1}, {1}).To(Device::Cuda());
  const int64_t before = cuda_sim::CountsSoFar().streams;
  std::latch all_inside(kThreads);
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      Streams streams;
      const Streams::Scope scope(streams);
      EXPECT_EQ(Values(seed.Clone()), std::vector<double>{1});
      all_inside.arrive_and_wait();
    });
  }
  threads.clear();
  EXPECT_GE(cuda_sim::CountsSoFar().streams - before, kThreads - 1);
}

}  // namespace
}  // namespace doppio::test
