// Builds a linear model in code, and fits it to y = 2x + 1.
#include <doppio/doppio.h>

#include <cstdio>

int main() try {
  using namespace doppio;
  NetSpec init, model;
  init.Add("XavierFill", {}, {"w"}, {{"shape", {1, 1}}});
  init.Add("ConstantFill", {}, {"b"}, {{"shape", {1}}, {"value", 0.0}});
  model.Add("FC", {"x", "w", "b"}, {"guess"});
  model.Add("SquaredL2Distance", {"guess", "y"}, {"errors"});
  model.Add("AveragedLoss", {"errors"}, {"loss"});
  const NetSpec step = MakeTrainingNet(model, {.loss = "loss", .learning_rate = 0.2F}, init);

  const Predictor trainer(step, RunInitNet(init), {"x", "y"}, {"loss"});
  const std::vector<float> x = {0, 1, 2}, y = {1, 3, 5};
  for (int i = 0; i < 300; ++i)
    trainer.Run({{"x", Tensor::Borrow(x, {3, 1})}, {"y", Tensor::Borrow(y, {3, 1})}});
  for (const auto& [name, value] : trainer.State())
    std::printf("%s = %.2f\n", name.c_str(), value.values<float>()[0]);
} catch (const doppio::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
