// Joins the targets to libFuzzer; see tools/fuzz. The program's name, fuzz_npy, picks the target.

#include <algorithm>
#include <cctype>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "doppio/tests/fuzz/targets.h"
#include "doppio/tests/robustness/mutations.h"
#include "doppio/utils/thread_pool.h"

namespace doppio::test {
namespace {

// libFuzzer keeps an input that raises one of these to a new level.
[[gnu::section("__libfuzzer_extra_counters"), gnu::used]] uint8_t counters[1 << 16];

const FuzzTarget* target = nullptr;

[[gnu::no_sanitize("address", "undefined")]] void Count(uint64_t key) {
  ++counters[key * 0x9e3779b97f4a7c15 >> 48];
}

// The words of a message that do not come from the input. They stand in for the coverage of the
// operators and the libraries, which are not instrumented.
std::string Gist(std::string_view message) {
  std::string gist;
  bool quoted = false;
  for (const char c : message.substr(0, message.find('\\'))) {
    quoted ^= c == '"';
    if (!quoted && std::isalpha(static_cast<unsigned char>(c))) gist += c;
  }
  return gist;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {

size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

// GCC has only this kind of coverage, which libFuzzer has dropped, and compares floats too.
[[gnu::no_sanitize("address", "undefined")]] void __wrap___sanitizer_cov_trace_pc() {
  Count(reinterpret_cast<uintptr_t>(__builtin_return_address(0)) -
        reinterpret_cast<uintptr_t>(counters));
}
void __sanitizer_cov_trace_cmpf(float, float) {}
void __sanitizer_cov_trace_cmpd(double, double) {}

// The last argument is the corpus, which gets the seeds.
int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  const std::string program = std::filesystem::path((*argv)[0]).filename();
  const auto found =
      std::ranges::find(FuzzTargets(), program.substr(program.find('_') + 1), &FuzzTarget::name);
  DOPPIO_ENFORCE(found != FuzzTargets().end(), "{} names no target", program);
  target = &*found;
  SetNumThreads(1);
  const std::string corpus = (*argv)[*argc - 1];
  if (!std::filesystem::is_directory(corpus)) return 0;
  int count = 0;
  for (const std::string& seed : target->seeds())
    std::ofstream(Format("{}/seed-{}", corpus, count++)) << seed;
  return 0;
}

int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const FuzzOutcome outcome = RunFuzzTarget(*target, {data, size});
  const bool is_of_operator =
      outcome.text.starts_with("op ") && !outcome.text.contains("no operator");
  if (!outcome.refused || is_of_operator) Count(std::hash<std::string>()(Gist(outcome.text)));
  return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size, unsigned seed) {
  if (target->mutate) {
    Random random(seed);
    std::string bytes(data, data + size);
    if (!OneIn(random, 4) && target->mutate(bytes, random) && bytes.size() <= max_size)
      return std::ranges::copy(bytes, data).out - data;
  }
  return LLVMFuzzerMutate(data, size, max_size);
}
}
// NOLINTEND(bugprone-reserved-identifier)

}  // namespace doppio::test
