// Times every operator at a small and a large size, beside a copy of the same bytes.
//
// usage: operators [--threads=N] [--serve=DIR] [Google Benchmark's flags]
// The counter `copies` is the operator's time over that of a copy which reads and writes as many
// bytes in all as its inputs and outputs hold. --serve is for against_caffe2.py.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <optional>

#include "doppio/core/io/tensor_file.h"
#include "doppio/tests/benchmarks/operator_case.h"
#include "doppio/utils/thread_pool.h"

namespace doppio::test {
namespace {

using Clock = std::chrono::steady_clock;

// The median of the tries in a round of 12 ms, each of enough calls to outlast the cost of timing
// them. The first third does not count, as a large tensor takes many calls to settle in the cache.
double MedianSeconds(const std::function<void()>& action) {
  std::vector<double> tries;
  double spent = 0;
  for (int64_t calls = 1; spent < 0.012 || tries.empty();) {
    const Clock::time_point start = Clock::now();
    for (int64_t i = 0; i < calls; ++i) action();
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    spent += seconds;
    if (seconds < 400e-6) {
      calls *= 2;
    } else if (spent > 0.004) {
      tries.push_back(seconds / calls);
    }
  }
  std::ranges::sort(tries);
  return (tries[(tries.size() - 1) / 2] + tries[tries.size() / 2]) / 2;
}

struct SizedCase {
  std::string name;
  const OperatorCase* of;
  int64_t size;
};

std::vector<SizedCase> SizedCases() {
  std::vector<SizedCase> cases;
  for (const OperatorCase& c : OperatorCases()) {
    for (const int64_t size : {1 << 12, 1 << 20}) {
      cases.push_back({Format("{}-{}", c.Name(), size), &c, size});
    }
  }
  return cases;
}

// A case with its inputs, which has run once.
class Trial {
 public:
  explicit Trial(const SizedCase& c) : runner_(c.of->Runner(Device::Cpu(), c.size)) {
    for (int i = 0; i < c.of->num_in_place; ++i) runner_.InPlace(i, i);
    Random random(1);
    inputs_ = c.of->inputs(random, c.size);
    for (const Tensor& tensor : inputs_) bytes_ += tensor.nbytes();
    for (const Tensor& tensor : runner_.Run(inputs_)) bytes_ += tensor.nbytes();
  }

  int64_t bytes() const { return bytes_; }

  double Seconds() {
    return MedianSeconds([&] { runner_.net().Run(); });
  }

  void Save(const std::string& folder) const {
    NamedTensors named;
    for (const Tensor& input : inputs_) named.emplace_back(Format("x{}", named.size()), input);
    WriteTensors(folder + "/inputs.npz", named);
    std::ofstream(folder + "/net.pbtxt") << runner_.NetText(inputs_.size());
  }

 private:
  OpRunner runner_;
  std::vector<Tensor> inputs_;
  int64_t bytes_ = 0;
};

void Time(benchmark::State& state, const SizedCase& c) {
  constexpr int kRounds = 3;
  Trial trial(c);
  const int64_t bytes = trial.bytes() / 2;
  Tensor from(DataType::kUInt8, {bytes}), to(DataType::kUInt8, {bytes});
  ZeroBytes(from.raw_mutable_data(), Device::Cpu(), bytes);
  double seconds = 1e9, copy_seconds = 1e9;
  while (state.KeepRunning()) {
    for (int round = 0; round < kRounds; ++round) {
      seconds = std::min(seconds, trial.Seconds());
      copy_seconds = std::min(copy_seconds, MedianSeconds([&] { to.CopyFrom(from); }));
    }
    state.SetIterationTime(seconds);
  }
  state.SetBytesProcessed(trial.bytes());
  state.counters["copies"] = seconds / copy_seconds;
}

// Answers each request on standard input with a line: `list` with the names, `load NAME` once it
// has saved that case in `folder`, and `time` with the microseconds of a round of it.
void Serve(const std::string& folder) {
  const std::vector<SizedCase> cases = SizedCases();
  std::optional<Trial> trial;
  for (std::string word; std::cin >> word; std::cout << '\n' << std::flush) {
    if (word == "list") {
      for (const SizedCase& c : cases) std::cout << c.name << ' ';
    } else if (word == "time" && trial) {
      std::cout << 1e6 * trial->Seconds();
    } else {
      DOPPIO_ENFORCE(word == "load" && std::cin >> word, "cannot answer {}", word);
      const auto found = std::ranges::find(cases, word, &SizedCase::name);
      DOPPIO_ENFORCE(found != cases.end(), "there is no case {}", word);
      trial.emplace(*found).Save(folder);
    }
  }
}

}  // namespace
}  // namespace doppio::test

int main(int argc, char** argv) try {
  using namespace doppio::test;
  benchmark::Initialize(&argc, argv);
  std::string folder;
  doppio::SetNumThreads(1);
  for (const std::string_view flag : std::span(argv + 1, argv + argc)) {
    const std::string value(flag.substr(flag.find('=') + 1));
    if (flag.starts_with("--serve=")) {
      folder = value;
    } else {
      DOPPIO_ENFORCE(flag.starts_with("--threads="), "there is no flag {}", flag);
      doppio::SetNumThreads(std::stoi(value));
    }
  }
  if (!folder.empty()) {
    Serve(folder);
    return 0;
  }
  for (const SizedCase& c : SizedCases()) {
    benchmark::RegisterBenchmark(c.name, Time, c)
        ->UseManualTime()
        ->Iterations(1)
        ->Unit(benchmark::kMicrosecond);
  }
  benchmark::RunSpecifiedBenchmarks();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
