// A workspace, operators as functions, and other libraries' tensors.
#include <doppio/doppio.h>

#include <Eigen/Core>
#include <cstdio>

int main() try {
  using namespace doppio;
  const Tensor x = Tensor::From<float>({2, 3}, {1, -2, 3, 4, 5, -6});

  Workspace workspace;
  workspace.Feed("x", x);
  Net& net = workspace.CreateNet(NetSpec().Add("Relu", {"x"}, {"y"}));
  net.Run();
  const Tensor y = workspace.Fetch("y");  // keeps its values through later runs

  const Tensor sums = ReduceBackSum(x);
  const Tensor swapped = PermutePooledEmbs(x, /*dims=*/{2, 1}, /*permute=*/{1, 0});
  const Tensor halves = Apply("Scale", {x}, {{"scale", 0.5}})[0];

  const float total = AsEigen<float>(sums).sum();
  const Tensor same = FromDLPack(ToDLPack(swapped));

  std::printf("%g %g %g %g\n", y.values<float>()[1], halves.values<float>()[0], total,
              same.values<float>()[0]);
} catch (const doppio::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
