#include <algorithm>
#include <barrier>
#include <chrono>
#include <future>

#include "doppio/utils/file.h"
#include "doppio/utils/thread_pool.h"
#include "tools/cli/commands.h"
#include "tools/cli/flags.h"
#include "tools/cli/model.h"
#include "tools/cli/profile.h"

namespace doppio::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

// One thread that calls the Predictor, with the batches in turn.
class Caller {
 public:
  // Each caller has a view of the batches of its own, or all would count references in one place.
  Caller(const Predictor& predictor, const std::vector<NamedTensors>& batches, size_t first_batch)
      : predictor_(predictor), batches_(batches), turn_(first_batch) {
    for (NamedTensors& batch : batches_) {
      for (auto& [name, tensor] : batch)
        tensor = Tensor::Borrow(tensor.raw_data(), tensor.dtype(), tensor.shape(), tensor.device());
    }
  }

  const NamedTensors& NextBatch() { return batches_[turn_++ % batches_.size()]; }

  void WarmUp() {
    for (int64_t i = 0; i < FLAGS_warmup; ++i) predictor_.Run(NextBatch(), results);
  }

  void Time() {
    const bool counted = IsGiven("iter");
    start = end = Clock::now();
    while (counted ? std::ssize(times) < FLAGS_iter
                   : end - start < std::chrono::seconds(1) || times.size() < 5) {
      predictor_.Run(NextBatch(), results);
      const Clock::time_point before = std::exchange(end, Clock::now());
      times.push_back(Milliseconds(end - before).count());
    }
  }

  std::vector<Tensor> results;
  std::vector<double> times;
  Clock::time_point start, end;

 private:
  const Predictor& predictor_;
  std::vector<NamedTensors> batches_;
  alignas(64) size_t turn_;
};

void RunCallers(std::vector<Caller>& callers) {
  std::barrier warm(callers.size());
  const auto run = [&](Caller& caller) {
    try {
      caller.WarmUp();
    } catch (...) {
      warm.arrive_and_drop();
      throw;
    }
    warm.arrive_and_wait();
    caller.Time();
  };
  std::vector<std::future<void>> others;
  for (size_t i = 1; i < callers.size(); ++i)
    others.push_back(std::async(std::launch::async, run, std::ref(callers[i])));
  run(callers[0]);
  for (std::future<void>& other : others) other.get();
}

double Percentile(const std::vector<double>& sorted, double percent) {
  const double at = percent / 100 * (sorted.size() - 1);
  const size_t below = at;
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)], at - below);
}

}  // namespace

void Bench(const std::string& path) {
  DOPPIO_ENFORCE(FLAGS_iter > 0 && FLAGS_warmup >= 0,
                 "--iter must be at least 1, and --warmup at least 0");
  DOPPIO_ENFORCE(FLAGS_concurrency >= 1 && FLAGS_concurrency <= kMaxThreads,
                 "--concurrency must be 1 to {}", kMaxThreads);
  // The callers are threads too, and count against the bound.
  const int threads = NumThreads();
  SetNumThreads(std::max(1, threads - FLAGS_concurrency + 1));
  const Model model(NetFile(path),
                    /*generate_inputs=*/FLAGS_input_file.empty() && FLAGS_batches.empty());
  std::vector<NamedTensors> batches(model.num_batches());
  for (size_t i = 0; i < batches.size(); ++i) batches[i] = model.LoadBatch(i);
  std::vector<Caller> callers;
  callers.reserve(FLAGS_concurrency);
  for (int i = 0; i < FLAGS_concurrency; ++i)
    callers.emplace_back(model.predictor(), batches, batches.size() * i / FLAGS_concurrency);
  AboutFile(NetFile(path), [&] { RunCallers(callers); });
  Caller& first = callers[0];
  model.SaveOutputs(first.results);

  // Reading the clock between operators slows a run, so their times come from runs of their own.
  Profile profile;
  for (size_t i = 0; Profile::IsWanted() && i < std::min<size_t>(first.times.size(), 10000); ++i) {
    profile.Add(model.predictor().Profile(first.NextBatch(), first.results));
  }
  profile.WriteTrace();

  std::vector<double> times;
  for (const Caller& caller : callers)
    times.insert(times.end(), caller.times.begin(), caller.times.end());
  std::ranges::sort(times);
  const Milliseconds span = std::ranges::max_element(callers, {}, &Caller::end)->end -
                            std::ranges::min_element(callers, {}, &Caller::start)->start;
  const double median = Percentile(times, 50), p90 = Percentile(times, 90),
               p99 = Percentile(times, 99);
  const double rate = 1e3 * times.size() / span.count();
  if (!FLAGS_json) {
    fmt::print("median {:.4g} ms, min {:.4g} ms, p90 {:.4g} ms, p99 {:.4g} ms\n", median, times[0],
               p90, p99);
    fmt::print("{:.1f} runs a second, over {} runs with --threads={} --concurrency={}\n", rate,
               times.size(), threads, FLAGS_concurrency);
    return profile.Print();
  }
  Json report = {{"median_ms", median},     {"min_ms", times[0]},
                 {"p90_ms", p90},           {"p99_ms", p99},
                 {"runs_per_second", rate}, {"iterations", times.size()},
                 {"threads", threads},      {"concurrency", FLAGS_concurrency}};
  profile.AddTo(report);
  fmt::print("{}\n", report.dump());
}

}  // namespace doppio::cli
