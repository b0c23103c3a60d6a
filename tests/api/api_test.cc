#include <dlpack/dlpack.h>

#include <Eigen/Core>
#include <csignal>

#include "doppio/doppio.h"
#include "doppio/tests/support/support.h"

#ifdef GOOGLE_PROTOBUF_VERSION
#error "doppio.h must not include protobuf"
#endif

namespace doppio::test {
namespace {

using enum DataType;
using Doubles = std::vector<double>;

DOPPIO_DEVICE_SUITE(Api);

TEST_P(Api, ReducesWithNoNet) {
  const Tensor x = Tensor::From<float>({2, 3}, {1, -2, 3, 4, 0, -3}).To(device());
  EXPECT_EQ(ReduceFrontSum(x).device(), device());
  EXPECT_EQ(Values(ReduceFrontSum(x)), (Doubles{5, -2, 0}));
  EXPECT_EQ(Values(ReduceFrontMean(x, 2)), Doubles{0.5});
  EXPECT_EQ(Values(ReduceFrontMax(x)), (Doubles{4, 0, 3}));
  EXPECT_EQ(Values(ReduceBackSum(x)), (Doubles{2, 1}));
  EXPECT_EQ(Values(ReduceBackMean(x, 1, Tensor::From<int>({2}, {1, 2}))), (Doubles{1, 2}));
  EXPECT_EQ(Values(ReduceBackMax(x.Permute({1, 0}))), (Doubles{4, 0, 3}));
  EXPECT_EQ(ReduceSum(x).shape(), (Dims{1, 1}));
  EXPECT_EQ(ReduceMean(x, {-1}, false).shape(), Dims{2});
  EXPECT_EQ(Values(ReduceMax(x, {1})), (Doubles{3, 4}));
  EXPECT_EQ(Values(ReduceMin(x)), Doubles{-3});
  EXPECT_EQ(Values(ReduceL1(x, {1})), (Doubles{6, 7}));
  EXPECT_EQ(Values(ReduceL2(x, {1}))[1], 5);
  EXPECT_TRUE(Refuses([&] { ReduceSum(x, {2}); }, "ReduceSum"));
  EXPECT_TRUE(Refuses([&] { ReduceSum(Tensor()); }, "has no value"));
}

TEST_P(Api, PermutesAndMergesWithNoNet) {
  const Tensor a = Tensor::From<float>({1, 3}, {1, 2, 3}), b = a.To(device());
  const auto list = [](std::initializer_list<int64_t> values) {
    return Tensor::From<int64_t>({std::ssize(values)}, values);
  };
  EXPECT_EQ(Values(PermutePooledEmbs(b, {2, 1}, {1, 0})), (Doubles{3, 1, 2}));
  EXPECT_EQ(Values(PermutePooledEmbs(b, {2, 1}, {1, 1}, true)), (Doubles{3, 3}));
  EXPECT_EQ(
      Values(PermutePooledEmbs(b, list({0, 2, 3}), list({1, 0}), list({0, 1, 3}), list({1, 0}))),
      (Doubles{3, 1, 2}));
  const std::vector<Tensor> moved = AllToOneDevice({a, b}, device());
  EXPECT_EQ(moved[0].device(), device());
  EXPECT_EQ(moved[1].raw_data(), b.raw_data());
  EXPECT_EQ(MergePooledEmbeddings({a, b}, device(), 0).shape(), (Dims{2, 3}));
  EXPECT_EQ(Values(SumReduceToOne({a, b}, device())), (Doubles{2, 4, 6}));
}

TEST_P(Api, BuildsANetAndItsGradients) {
  NetSpec net;
  net.Add("Scale", {"x"}, {"s"}, {{"scale", 1.5}}).On(device());
  net.Add("Reshape", {"s"}, {"r"}, {{"shape", {-1, 1}}}).Add("Sqr", {"r"}, {"loss"});
  std::vector<Gradient> gradients;
  const NetSpec backward = AddGradients(net, {.loss = "loss"}, &gradients);
  Workspace workspace;
  const float x[] = {2, -4};
  workspace.Feed("x", Tensor::Borrow(x, {2}));
  workspace.RunNetOnce(backward);
  EXPECT_EQ(workspace.Fetch("s").device(), device());
  EXPECT_EQ(Values(workspace.Fetch(gradients.at(0).values)), (Doubles{9, -18}));
}

TEST(NetSpec, RefusesAMistakeAndStaysAsItWas) {
  NetSpec net = NetSpec::Parse("op { type: 'Relu' input: 'x' output: 'y' }");
  EXPECT_TRUE(Refuses([&] { net.Add("Sigmod", {"y"}, {"z"}); }, "did you mean \"Sigmoid\""));
  EXPECT_TRUE(Refuses([&] { net.Add("Scale", {"y"}, {"z"}, {{"scal", 2}}); },
                      "op 1 (Scale): there is no argument \"scal\"; did you mean \"scale\""));
  const Tensor x = Tensor::From<float>({1}, {-1});
  EXPECT_TRUE(Refuses([&] { Apply("Scale", {x}, {{"scale", {2.0, 3.0}}}); }, "has 2 floats"));
  EXPECT_EQ(Apply("Cast", {x}, {{"to", "int64"}})[0].dtype(), kInt64);
  const std::string file = testing::TempDir() + "/net.pb";
  net.Write(file);
  EXPECT_EQ(Values(Predictor(NetSpec::Read(file), {}, {"x"}, {"y"}).Run({{"x", x}})[0]),
            Doubles{0});
  EXPECT_TRUE(Refuses([] { Tensor::Borrow(std::array<float, 3>(), {2, 2}); }, "do not fill"));
}

TEST(Exchange, EigenSeesTheSameMemory) {
  const Tensor x = Tensor::From<float>({2, 1, 3}, {1, 2, 3, 4, 5, 6});
  const auto matrix = AsEigen<float>(x);
  EXPECT_EQ(matrix.data(), x.data<float>());
  EXPECT_EQ(matrix.cols(), 3);
  EXPECT_EQ(matrix.row(1).sum(), 15);
  EXPECT_TRUE(Refuses([&] { AsEigen<double>(x); }, "float32"));
}

TEST_P(Api, DLPackCarriesEveryTypeAndLayoutWithoutACopy) {
  Random random(1);
  for (int trial = 0; trial < 130; ++trial) {
    const auto dtype = static_cast<DataType>(trial % 13);
    const int rank = random.Int(0, 4);
    const Tensor whole = random.Uniform(dtype, random.Shape(rank, 0, 4), 0, 9).To(device());
    Tensor view = whole.Permute(Dims(random.Permutation(rank)));
    if (rank > 0) view = view.Slice(0, view.size(0) / 2, view.size(0), 2);
    const Tensor back =
        trial % 2 ? FromDLPack(ToDLPack(view)) : FromDLPack(ToUnversionedDLPack(view));
    ASSERT_TRUE(Close(back, view));
    EXPECT_EQ(back.raw_data(), view.raw_data());
    EXPECT_EQ(back.device(), device());
  }
}

TEST(Exchange, DLPackKeepsLentMemoryUnwrittenAndReturnsIt) {
  float values[] = {0, 1, 2, 3, 4};
  int64_t shape[] = {2, 2}, backwards[] = {-2, 1};
  int deleted = 0;
  DLManagedTensor managed = {
      {values, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, 4},
      &deleted,
      [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  {
    const Tensor lent = FromDLPack(&managed);
    EXPECT_EQ(Values(lent), (Doubles{1, 2, 3, 4}));
    DLManagedTensorVersioned* marked = ToDLPack(lent);
    EXPECT_EQ(marked->flags, DLPACK_FLAG_BITMASK_READ_ONLY);
    EXPECT_EQ(marked->dl_tensor.dtype.code, kDLFloat);
    marked->deleter(marked);
    EXPECT_NE(FromDLPack(ToUnversionedDLPack(lent)).raw_data(), lent.raw_data());
    EXPECT_EQ(deleted, 0);
  }
  EXPECT_EQ(deleted, 1);
  managed.dl_tensor.strides = backwards;
  EXPECT_TRUE(Refuses([&] { FromDLPack(&managed); }, "the stride -2"));
  managed.dl_tensor = {values, {kDLCPU, 0}, 0, {kDLComplex, 64, 1}, nullptr, nullptr, 0};
  EXPECT_TRUE(Refuses([&] { FromDLPack(&managed); }, "not supported"));
  EXPECT_EQ(deleted, 3);
}

TEST(Library, TakesOverNoSignals) {
  const auto handlers = [] {
    std::vector<void (*)(int)> all;
    for (const int number : {SIGINT, SIGTERM, SIGPIPE, SIGXFSZ, SIGABRT}) {
      struct sigaction action = {};
      sigaction(number, nullptr, &action);
      all.push_back(action.sa_handler == SIG_IGN ? SIG_DFL : action.sa_handler);
    }
    return all;
  };
  ReduceBackSum(Random(1).Uniform(kFloat, {512, 512}));
  EXPECT_EQ(handlers(), std::vector<void (*)(int)>(5, SIG_DFL));
}

}  // namespace
}  // namespace doppio::test
