// What CI runs of the fuzz targets: their seeds, and seeded mutations of them.

#include <cstring>

#include "doppio/tests/fuzz/targets.h"
#include "doppio/tests/robustness/mutations.h"
#include "doppio/utils/text.h"

namespace doppio::test {
namespace {

void Damage(std::string& bytes, Random& random) {
  if (bytes.empty()) return;
  const size_t at = random.Int(0, bytes.size() - 1), count = random.Int(1, 8);
  const int64_t number = OddInteger(random);
  const int how = random.Int(0, 6);
  if (how < 2) bytes[at] ^= 1 << random.Int(0, 7);
  if (how == 2) bytes.resize(at);
  if (how == 3) bytes.erase(at, count);
  if (how == 4) bytes.insert(at, bytes.substr(random.Int(0, at), count));
  if (how == 5) std::memcpy(&bytes[at], &number, std::min(count, bytes.size() - at));
  const size_t digit = bytes.find_first_of("123", at);
  if (how == 6 && digit != bytes.npos) bytes.replace(digit, 1, Format("{}", number));
}

class Fuzz : public testing::TestWithParam<FuzzTarget> {};
INSTANTIATE_TEST_SUITE_P(, Fuzz, testing::ValuesIn(FuzzTargets()),
                         [](const auto& info) { return std::string(info.param.name); });

TEST_P(Fuzz, SeedsWorkAndMutantsWorkOrAreRefused) {
  constexpr int kMutants = 1500;
  const FuzzTarget& target = GetParam();
  const std::vector<std::string> seeds = target.seeds();
  for (const std::string& seed : seeds) {
    const FuzzOutcome outcome = RunFuzzTarget(target, seed);
    EXPECT_FALSE(outcome.refused) << outcome.text;
  }
  Random random(1);
  int refused = 0;
  for (int i = 0; i < kMutants; ++i) {
    std::string bytes = Pick(random, seeds);
    for (int count = random.Int(1, 2); count > 0; --count) {
      if (!target.mutate || OneIn(random, 4) || !target.mutate(bytes, random))
        Damage(bytes, random);
    }
    ASSERT_NO_THROW(refused += RunFuzzTarget(target, bytes).refused) << Quote(bytes);
  }
  EXPECT_GT(refused, kMutants / 50);
  EXPECT_LT(refused, kMutants - kMutants / 50);
}

}  // namespace
}  // namespace doppio::test
