#include <string_view>

#include "doppio/tests/benchmarks/operator_case.h"

namespace doppio::test {
namespace {

// A letter for each input: x is a matrix of any values, p of probabilities and e of equal ones; r
// has a value for each row, l a label and i the id of a row; 1 is one, m a mutex and t a counter.
Tensor MakeInput(char kind, Random& random, int64_t rows, int64_t width) {
  switch (kind) {
    case 'x':
      return random.Uniform(DataType::kFloat, {rows, width});
    case 'p':
      return random.Uniform(DataType::kFloat, {rows, width}, 0.01, 1);
    case 'e':
      return random.Uniform(DataType::kFloat, {rows, width}, 1.0 / width, 1.0 / width);
    case 'r':
      return random.Uniform(DataType::kFloat, {rows}, 0.01, 1);
    case 'l':
      return random.Uniform(DataType::kInt32, {rows}, 0, width - 1);
    case 'i':
      return random.Uniform(DataType::kInt64, {rows}, 0, rows - 1);
    case 'm':  // Caffe2 refuses this type, but crashes on others in place of its mutex
      return Tensor::From<uint32_t>({}, {0});
    case '1':
      return Tensor::From<float>({1}, {1});
    default:
      return Tensor::From<int64_t>({1}, {7});
  }
}

auto Inputs(std::string_view kinds, int64_t width = 64) {
  return [=](Random& random, int64_t size) {
    std::vector<Tensor> inputs;
    for (const char kind : kinds) inputs.push_back(MakeInput(kind, random, size / width, width));
    return inputs;
  };
}

const bool kAdded = AddOperatorCases({
    {"SigmoidCrossEntropyWithLogits", Inputs("xp")},
    {"SigmoidCrossEntropyWithLogits", Inputs("xp", 1), "", 1, "narrow"},
    {"SigmoidCrossEntropyWithLogitsGradient", Inputs("rxp")},
    {"CrossEntropy", Inputs("pp")},
    {"CrossEntropyGradient", Inputs("ppr")},
    {"SquaredL2Distance", Inputs("xx")},
    {"SquaredL2Distance", Inputs("xx", 2), "", 1, "narrow"},
    {"SquaredL2DistanceGradient", Inputs("xxr"), "", 2},
    {"AveragedLoss", Inputs("x")},
    {"AveragedLossGradient", Inputs("x1")},
    {"LabelCrossEntropy", Inputs("pl")},
    {"LabelCrossEntropy", Inputs("pl", 2), "", 1, "narrow"},
    {"LabelCrossEntropyGradient", Inputs("plr")},
    {"LabelCrossEntropyGradient", Inputs("plr", 2), "", 1, "narrow"},
    {"LabelCrossEntropyGradient", Inputs("plr", 5), "", 1, "width5"},
    {"SoftmaxWithLoss", Inputs("xl"), "", 2},
    {"SoftmaxWithLoss", Inputs("xl", 2), "", 2, "narrow"},
    {"SoftmaxWithLoss", Inputs("xer"), "label_prob=1", 2, "soft"},
    {"SoftmaxWithLossGradient", Inputs("xlp1")},
    {"SoftmaxWithLossGradient", Inputs("xlp1", 2), "", 1, "narrow"},
    {"SoftmaxWithLossGradient", Inputs("xlp1", 5), "", 1, "width5"},
    {"SoftmaxWithLossGradient", Inputs("xerp1"), "label_prob=1", 1, "soft"},
    {"Accuracy", Inputs("xl")},
    {"Accuracy", Inputs("xl", 2), "", 1, "narrow"},
    {"Accuracy", Inputs("xl", 5), "", 1, "width5"},
    {"MakeTwoClass", Inputs("p")},
    {"MakeTwoClassGradient", Inputs("x", 2)},
    {"MomentumSGDUpdate", Inputs("xx1x"), "momentum=0.9", 3},
    {"Adagrad", Inputs("xpx1"), "", 2},
    {"Adam", Inputs("xxpx1t"), "", 3},
    {"SparseAdagrad", Inputs("xpix1"), "", 2, "", 2},
    {"SparseAdagrad", Inputs("xpix1", 16), "", 2, "width16", 2},
    {"RowWiseSparseAdagrad", Inputs("xrix1"), "", 2, "", 2},
    {"RowWiseSparseAdagrad", Inputs("xrix1", 16), "", 2, "width16", 2},
    {"SparseAdam", Inputs("xxpix1t"), "", 3, "", 3},
    {"SparseAdam", Inputs("xxpix1t", 16), "", 3, "width16", 3},
    {"ScatterWeightedSum", Inputs("x1ix1"), "", 1, "", 1},
    {"ScatterWeightedSum", Inputs("x1ix1", 16), "", 1, "width16", 1},
    {"LearningRate", Inputs("t"), "base_lr=0.1 policy='step' stepsize=2 gamma=0.9"},
    {"Iter", Inputs("t"), "", 1, "", 1},
    {"AtomicIter", Inputs("mt")},
    {"CreateMutex", Inputs("")},
});

}  // namespace
}  // namespace doppio::test
