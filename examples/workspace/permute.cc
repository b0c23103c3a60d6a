#include <doppio/doppio.h>

#include <cstdio>

int main() {
  const std::vector<float> pooled = {1, 2, 3};
  const doppio::Tensor permuted =
      doppio::PermutePooledEmbs(doppio::Tensor::Borrow(pooled, {1, 3}), {2, 1}, {1, 0});
  for (const float value : permuted.values<float>()) std::printf("%g ", value);
}
