// Many calls with changing shapes and injected errors: the results stay right and memory stays
// flat.

#include <gflags/gflags.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "doppio/tests/robustness/ranker.h"

DEFINE_int64(calls, 20'000, "how many calls to make");

namespace doppio::test {
namespace {

int64_t ResidentBytes() {
  int64_t size = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

TEST(Soak, ResultsAndMemoryStayTheSame) {
  constexpr int kRequests = 200;
  const Predictor predictor(ranker::MakeModel(), ranker::Weights(), ranker::kInputs,
                            ranker::kOutputs);
  Random random(1);
  std::vector<NamedTensors> good, bad;
  std::vector<Tensor> wanted;
  for (int i = 0; i < kRequests; ++i) {
    good.push_back(ranker::Request(random, i % 50 == 0 ? 200 : random.Int(0, 16)));
    bad.push_back(ranker::BadRequest(random, random.Int(0, 16), i));
    wanted.push_back(predictor.Run(good.back())[1]);
  }
  std::vector<Tensor> outputs;
  int64_t warm = 0, most = 0;
  for (int64_t call = 1; call <= FLAGS_calls; ++call) {
    const int which = random.Int(0, kRequests - 1);
    if (random.Int(1, 20) == 1) {
      ASSERT_TRUE(Refuses([&] { predictor.Run(bad[which], outputs); }, "")) << call;
    } else {
      if (call % 7 == 0) outputs.clear();
      predictor.Run(good[which], outputs);
      ASSERT_EQ(outputs[1].type(), wanted[which].type()) << call;
      ASSERT_EQ(std::memcmp(outputs[1].raw_data(), wanted[which].raw_data(), outputs[1].nbytes()),
                0)
          << call;
    }
    if (call == FLAGS_calls / 4) warm = ResidentBytes();
    if (call % 1000 == 0) most = std::max(most, ResidentBytes());
  }
  fmt::print("resident: {} KiB after a quarter of the calls, and at most {}\n", warm >> 10,
             most >> 10);
  ASSERT_GT(warm, 0);
  EXPECT_LT(most - warm, 256 << 10);
}

}  // namespace
}  // namespace doppio::test
