#include <algorithm>
#include <cmath>
#include <numeric>

#include "doppio/tests/support/support.h"

namespace doppio::test {
namespace {

using Doubles = std::vector<double>;
using enum DataType;

// Calls body(random, dtype, rows, width) for sizes around the vector widths.
template <class Body>
void ForEachMatrix(Device device, const Body& body) {
  ForEachInstructionSet(device, [&] {
    Random random(1);
    for (const DataType dtype : {kFloat, kDouble, kFloat16, kBFloat16}) {
      for (const int64_t width : {1, 2, 7, 8, 19, 36})
        body(random, dtype, random.Int(1, 19), width);
      body(random, dtype, 0, 3);
    }
    body(random, kFloat, 17, 301);
  });
}

testing::AssertionResult Near(const Tensor& got, DataType dtype, const Dims& shape,
                              const Doubles& want) {
  return Close(got, MakeTensor(dtype, shape, want), 2 * Tolerance(dtype));
}

Tensor Floats(const Dims& shape, const Doubles& values) {
  return MakeTensor(kFloat, shape, values);
}
Tensor Labels(const Doubles& values) { return MakeTensor(kInt32, {std::ssize(values)}, values); }

double Softplus(double x) { return std::log1p(std::exp(x)); }
double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

DOPPIO_DEVICE_SUITE(Losses);

TEST_P(Losses, OfPairsMatchTheirDefinitions) {
  using Function = double (*)(double, double);
  struct Loss {
    std::string type, args;
    Function term, slope;
  };
  const std::string sigmoid = "SigmoidCrossEntropyWithLogits";
  const Loss losses[] = {
      {sigmoid, "", [](double x, double t) { return Softplus(x) - t * x; },
       [](double x, double t) { return Sigmoid(x) - t; }},
      {sigmoid, "log_D_trick=1", [](double x, double t) { return (2 * t - 1) * Softplus(-x); },
       [](double x, double t) { return (1 - 2 * t) * Sigmoid(-x); }},
      {sigmoid, "unjoined_lr_loss=1",
       [](double x, double t) { return (1 - t) * Softplus(x) - t * x; },
       [](double x, double t) { return (1 - t) * Sigmoid(x) - t; }},
      {"CrossEntropy", "", [](double x, double t) { return -t * std::log(x); },
       [](double x, double t) { return -t / x; }},
      {"SquaredL2Distance", "", [](double x, double y) { return (x - y) * (x - y) / 2; },
       [](double x, double y) { return x - y; }}};
  for (const Loss& loss : losses) {
    OpRunner forward(device(), loss.type, loss.args);
    OpRunner backward(device(), loss.type + "Gradient", loss.args);
    const bool is_sigmoid = loss.type == sigmoid;
    ForEachMatrix(device(), [&](Random& random, DataType dtype, int64_t rows, int64_t width) {
      SCOPED_TRACE(Format("{} {} {} [{}, {}]", loss.type, loss.args, dtype, rows, width));
      const Tensor x =
          random.Uniform(dtype, {rows, width}, is_sigmoid ? -4 : 0.01, is_sigmoid ? 4 : 1);
      const Tensor t = random.Uniform(dtype, {rows, width}, 0, 1),
                   g = random.Uniform(dtype, {rows});
      const Doubles xs = Values(x), ts = Values(t), gs = Values(g);
      const double share = is_sigmoid ? 1.0 / width : 1;
      Doubles y(rows), dx(xs.size());
      for (size_t i = 0; i < xs.size(); ++i) {
        y[i / width] += share * loss.term(xs[i], ts[i]);
        dx[i] = share * loss.slope(xs[i], ts[i]) * gs[i / width];
      }
      EXPECT_TRUE(Near(forward.Run({x, t})[0], dtype, {rows}, y));
      const auto inputs = is_sigmoid ? std::vector{g, x, t} : std::vector{x, t, g};
      EXPECT_TRUE(Near(backward.Run(inputs)[0], dtype, x.shape(), dx));
    });
  }
}

TEST_P(Losses, DistanceHasAGradientForBothInputs) {
  const auto got = OpRunner(device(), "SquaredL2DistanceGradient", "", 2)
                       .Run({Floats({2}, {1, 5}), Floats({2}, {3, 1}), Floats({2}, {1, 2})});
  EXPECT_EQ(Values(got[0]), (Doubles{-2, 8}));
  EXPECT_EQ(Values(got[1]), (Doubles{2, -8}));
}

TEST_P(Losses, OfLabelsMatchTheirDefinitions) {
  ForEachMatrix(device(), [&](Random& random, DataType dtype, int64_t rows, int64_t width) {
    const Tensor x = random.Uniform(dtype, {rows, width}, 0.01, 1),
                 g = random.Uniform(dtype, {rows});
    const Tensor labels = random.Uniform(width % 2 ? kInt32 : kInt64, {rows}, 0, width - 1);
    const Doubles xs = Values(x), gs = Values(g), classes = Values(labels);
    Doubles y(rows), dx(xs.size());
    double hits = 0;
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t first = row * width, at = first + static_cast<int64_t>(classes[row]);
      y[row] = -std::log(xs[at]);
      dx[at] = -gs[row] / xs[at];
      int64_t rank = 0;
      for (int64_t i = first; i < first + width; ++i)
        rank += i < at ? xs[i] >= xs[at] : xs[i] > xs[at];
      hits += rank < (width + 1) / 2;
    }
    EXPECT_TRUE(Near(RunOp(device(), "LabelCrossEntropy", {x, labels}), dtype, {rows}, y));
    EXPECT_TRUE(
        Near(RunOp(device(), "LabelCrossEntropyGradient", {x, labels, g}), dtype, x.shape(), dx));
    EXPECT_TRUE(Near(RunOp(device(), "Accuracy", {x, labels}, Format("top_k={}", (width + 1) / 2)),
                     kFloat, {}, {rows ? hits / rows : 0}));
  });
}

TEST_P(Losses, SoftmaxMatchesItsDefinition) {
  int trial = 0;
  ForEachMatrix(device(), [&](Random& random, DataType dtype, int64_t rows, int64_t width) {
    const bool soft = ++trial % 2, weighted = trial % 3, by_rows = trial % 5 == 0;
    const std::string args =
        Format("scale=0.5 label_prob={:d} average_by_batch_size={:d}", soft, by_rows);
    SCOPED_TRACE(Format("{} {} [{}, {}]", args, dtype, rows, width));
    const Tensor x = random.Uniform(dtype, {rows, width}, -3, 3);
    const Tensor labels = random.Uniform(kInt32, {rows}, 0, width - 1);
    const Tensor weights = random.Uniform(dtype, {rows}, 0.5, 2);
    const Doubles xs = Values(x), classes = Values(labels),
                  ws = weighted ? Values(weights) : Doubles(rows, 1);
    const double total = by_rows ? rows : std::accumulate(ws.begin(), ws.end(), 0.0);
    Doubles t(xs.size()), sums(rows), p(xs.size()), dx(xs.size());
    for (int64_t row = 0; row < rows; ++row) {
      t[row * width + static_cast<int64_t>(classes[row])] = soft ? 0.75 : 1;
      t[row * width] += soft ? 0.25 : 0;
    }
    double loss = 0;
    for (size_t i = 0; i < xs.size(); ++i) sums[i / width] += std::exp(xs[i]);
    for (size_t i = 0; i < xs.size(); ++i) {
      const double share = 0.5 * ws[i / width] / total;
      p[i] = std::exp(xs[i]) / sums[i / width];
      loss -= share * t[i] * std::log(p[i]);
      dx[i] = 3 * share * (p[i] - t[i]);
    }
    std::vector<Tensor> inputs = {x, soft ? MakeTensor(dtype, x.shape(), t) : labels};
    if (weighted) inputs.push_back(weights);
    const auto got = OpRunner(device(), "SoftmaxWithLoss", args, 2).Run(inputs);
    EXPECT_TRUE(Near(got[0], dtype, x.shape(), p));
    EXPECT_TRUE(Near(got[1], dtype, {}, {loss}));
    inputs.insert(inputs.end(), {got[0], MakeTensor(dtype, {}, {3})});
    EXPECT_TRUE(
        Near(RunOp(device(), "SoftmaxWithLossGradient", inputs, args), dtype, x.shape(), dx));
  });
}

TEST_P(Losses, AverageAndTwoClassMatchTheirDefinitions) {
  ForEachMatrix(device(), [&](Random& random, DataType dtype, int64_t rows, int64_t width) {
    const Tensor x = random.Uniform(dtype, {rows, width}, 0, 1);
    Doubles pairs, differences;
    double mean = 0;
    for (const double value : Values(x)) {
      mean += value / x.numel();
      pairs.insert(pairs.end(), {1 - value, value});
      differences.push_back(2 * value - 1);
    }
    EXPECT_TRUE(Near(RunOp(device(), "AveragedLoss", {x}), dtype, {}, {mean}));
    EXPECT_TRUE(Near(RunOp(device(), "AveragedLossGradient", {x, MakeTensor(dtype, {}, {64})}),
                     dtype, x.shape(), Doubles(x.numel(), 64.0 / std::max<int64_t>(x.numel(), 1))));
    const Tensor two = RunOp(device(), "MakeTwoClass", {x});
    EXPECT_TRUE(Near(two, dtype, {rows, width, 2}, pairs));
    EXPECT_TRUE(
        Near(RunOp(device(), "MakeTwoClassGradient", {two}), dtype, x.shape(), differences));
  });
}

TEST_P(Losses, BearExtremeValues) {
  EXPECT_TRUE(Near(RunOp(device(), "SigmoidCrossEntropyWithLogits",
                         {Floats({5, 1}, {200, -200, INFINITY, -INFINITY, NAN}),
                          Floats({5, 1}, {0, 1, 1, 0, 0})}),
                   kFloat, {5}, {200, 200, 0, 0, NAN}));
  EXPECT_TRUE(Near(RunOp(device(), "LabelCrossEntropy", {Floats({2, 1}, {0, NAN}), Labels({0, 0})}),
                   kFloat, {2}, {-std::log(1e-20), NAN}));
  const Tensor logits = Floats({1, 3}, {-500, 7, 7});
  OpRunner softmax(device(), "SoftmaxWithLoss", "", 2);
  EXPECT_TRUE(Near(softmax.Run({logits, Labels({0}), Floats({1}, {2})})[1], kFloat, {},
                   {507 + std::log(2)}));
  EXPECT_EQ(Values(softmax.Run({logits, Labels({0}), Floats({1}, {0})})[1])[0], 0);
}

TEST_P(Losses, AccuracyRanksTiesAndNaN) {
  const auto hit = [&](const Doubles& scores, double label) {
    // Enough equal rows for some to be taken a vector at a time, and one to be left over.
    const Tensor rows = Floats({1, 3}, scores).Expand({17, 3});
    return Values(RunOp(device(), "Accuracy", {rows, Labels(Doubles(17, label))}))[0];
  };
  EXPECT_EQ(hit({0, 1, 1}, 1), 1);
  EXPECT_EQ(hit({0, 1, 1}, 2), 0);
  EXPECT_EQ(hit({NAN, NAN, NAN}, 0), 0);
  EXPECT_EQ(hit({1, NAN, 0}, 0), 0);
}

TEST_P(Losses, RefuseBadLabelsAndShapes) {
  const Tensor x = Floats({2, 2}, {0.5, 0.5, 0.5, 0.5}), one = Floats({}, {1}),
               two = Floats({2}, {1, 1});
  const auto refuses = [&](const std::string& type, const std::vector<Tensor>& inputs,
                           const std::string& text, const std::string& args = "") {
    const int outputs = type == "SoftmaxWithLoss" ? 2 : 1;
    return Refuses([&] { OpRunner(device(), type, args, outputs).Run(inputs); }, text)
           << " in " << type;
  };
  for (const double label : {-1, 2}) {
    const Tensor labels = Labels({0, label});
    const std::string text = Format("has {} at position 1, but there are 2 classes", label);
    for (const char* type : {"LabelCrossEntropy", "SoftmaxWithLoss", "Accuracy"}) {
      EXPECT_TRUE(refuses(type, {x, labels}, text));
    }
    EXPECT_TRUE(refuses("LabelCrossEntropyGradient", {x, labels, two}, text));
    EXPECT_TRUE(refuses("SoftmaxWithLossGradient", {x, labels, x, one}, text));
  }
  for (const Doubles& soft : {Doubles{1, 0, 0.5, 0.6}, Doubles{1, 0, -1, 2}}) {
    EXPECT_TRUE(refuses("SoftmaxWithLoss", {x, Floats({2, 2}, soft)}, "no distribution in row 1",
                        "label_prob=1"));
  }
  for (const char* type : {"LabelCrossEntropy", "SoftmaxWithLoss", "Accuracy"}) {
    EXPECT_TRUE(refuses(type, {Floats({1, 0}, {}), Labels({0})}, "there are 0 classes"));
    EXPECT_TRUE(refuses(type, {x, Labels({0})}, "needs 2 values"));
    EXPECT_TRUE(refuses(type, {x, two}, "must be int32 or int64"));
  }
  EXPECT_TRUE(refuses("SquaredL2Distance", {x, two}, "needs [2, 2]"));
  EXPECT_TRUE(refuses("CrossEntropyGradient", {x, x, one}, "needs 2 values"));
  EXPECT_TRUE(refuses("AveragedLossGradient", {x, two}, "must be one value"));
  EXPECT_TRUE(refuses("MakeTwoClassGradient", {one}, "last dimension must be 2"));
  EXPECT_TRUE(refuses("SigmoidCrossEntropyWithLogits", {x, x}, "at most one",
                      "log_D_trick=1 unjoined_lr_loss=1"));
}

}  // namespace
}  // namespace doppio::test
