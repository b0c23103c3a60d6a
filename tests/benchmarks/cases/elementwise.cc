#include "doppio/tests/benchmarks/operator_case.h"
#include "doppio/utils/text.h"

namespace doppio::test {
namespace {

constexpr int64_t kWidth = 64;

// One input for each letter: 'x' is a matrix, 'p' one of probabilities, 'n' one of positive values,
// 'm' one of bools, 'r' a row, 'c' a column and 'w' a single value.
auto Inputs(const std::string& letters, DataType dtype = DataType::kFloat) {
  return [=](Random& random, int64_t size) {
    std::vector<Tensor> inputs;
    for (const char letter : letters) {
      const Dims shape = letter == 'r'   ? Dims{kWidth}
                         : letter == 'c' ? Dims{size / kWidth, 1}
                         : letter == 'w' ? Dims{1}
                                         : Dims{size / kWidth, kWidth};
      const double high = IsFloating(dtype) ? 4 : 1000;
      inputs.push_back(letter == 'm' ? random.Uniform(DataType::kBool, shape, 0, 1)
                       : letter == 'p'
                           ? random.Uniform(dtype, shape, 0.01, 0.99)
                           : random.Uniform(dtype, shape, letter == 'x' ? -high : 1, high));
    }
    return inputs;
  };
}

std::vector<OperatorCase> Cases() {
  using enum DataType;
  std::vector<OperatorCase> cases = {
      {"Add", Inputs("xr"), "", 1, "bias"},
      {"Add", Inputs("xx", kFloat16), "", 1, "float16"},
      {"Mul", Inputs("xc"), "", 1, "column"},
      {"Mul", Inputs("xw"), "", 1, "scalar"},
      {"Mul", Inputs("xx", kInt64), "", 1, "int64"},
      {"Div", Inputs("xn", kInt32), "", 1, "int32"},
      {"Div", Inputs("xn", kInt64), "", 1, "int64"},
      {"Mod", Inputs("x", kInt32), "divisor=37", 1, "int32"},
      {"Mod", Inputs("x", kInt64), "divisor=37 sign_follow_divisor=1", 1, "int64"},
      {"Pow", Inputs("nx")},
      {"Pow", Inputs("nx", kDouble), "", 1, "double"},
      {"Pow", Inputs("x"), "exponent=3.0", 1, "cube"},
      {"Gelu", Inputs("x"), "fast_gelu=1", 1, "fast"},
      {"Scale", Inputs("x"), "scale=0.5"},
      {"Clip", Inputs("x"), "min=-1.0 max=1.0"},
      {"ClipGradient", Inputs("xx"), "min=-1.0 max=1.0"},
      {"Cast", Inputs("x"), "to=2", 1, "to_int32"},
      {"Cast", Inputs("x", kInt64), "to=1", 1, "from_int64"},
      {"Cast", Inputs("n"), "to=6", 1, "to_uint8"},
      {"Cast", Inputs("x", kInt16), "to=2", 1, "from_int16"},
      {"HalfToFloat", Inputs("x", kFloat16)},
      {"AddGradient", Inputs("xxr"), "", 2},
      {"SubGradient", Inputs("xxx"), "", 2},
      {"MulGradient", Inputs("xxx"), "", 2},
      {"MulGradient", Inputs("xxr"), "", 2, "row"},
      {"DivGradient", Inputs("xxnx"), "", 2},
      {"MeanGradient", Inputs("x"), "", 2},
      {"MaxGradient", Inputs("xxxx"), "", 2},
      {"MinGradient", Inputs("xxxx"), "", 2},
      {"WeightedSumGradient", Inputs("xxwxw"), "grad_on_w=1", 4},
  };
  const auto add = [&](const char* letters, const char* types) {
    for (const std::string& type : Split(types, ' ')) cases.push_back({type, Inputs(letters)});
  };
  add("x", "Abs Elu Exp FloatToHalf Gelu LeakyRelu Negative Relu ReplaceNaN Sigmoid Sign Softplus");
  add("x", "Sqr StopGradient Swish Tanh");
  add("p", "Log Logit Rsqrt Sqrt");
  add("xx", "Add Sub Mul EQ NE LT LE GT GE Max Min");
  add("xx", "AbsGradient EluGradient GeluGradient LeakyReluGradient ReluGradient RsqrtGradient");
  add("px", "LogitGradient SigmoidGradient SoftplusGradient TanhGradient");
  add("xn", "Div");
  add("xxx", "Sum Mean SwishGradient");
  add("xwxw", "WeightedSum");
  add("m", "Not");
  add("mm", "And Or");
  add("mxx", "Where");
  return cases;
}

const bool kAdded = AddOperatorCases(Cases());

}  // namespace
}  // namespace doppio::test
