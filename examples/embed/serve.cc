// usage: serve movies.pbtxt movies_init.pbtxt
#include <doppio/doppio.h>

#include <cstdio>

int main(int argc, char** argv) try {
  using namespace doppio;
  if (argc != 3) Fail("usage: serve NET INIT_NET");
  const Predictor predictor(NetSpec::Read(argv[1]), RunInitNet(NetSpec::Read(argv[2])),
                            {"watched", "watched_counts", "offered"}, {"click_probability"});
  const std::vector<int32_t> watched = {0, 3}, counts = {2}, offered = {3};
  const std::vector<Tensor> outputs =
      predictor.Run({{"watched", Tensor::Borrow(watched, {2})},
                     {"watched_counts", Tensor::Borrow(counts, {1})},
                     {"offered", Tensor::Borrow(offered, {1})}});
  for (const float probability : outputs[0].values<float>()) std::printf("%.3f\n", probability);
} catch (const doppio::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
