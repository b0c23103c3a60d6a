// What several threads may do at once. It is meant for --config=tsan, and so links few operators.

#include <algorithm>
#include <thread>

#include "doppio/tests/robustness/ranker.h"
#include "doppio/utils/thread_pool.h"

namespace doppio::test {
namespace {

constexpr int kCallers = 4;

void OnEachCaller(const std::function<void(int)>& body) {
  std::vector<std::jthread> threads;
  threads.reserve(kCallers);
  for (int i = 0; i < kCallers; ++i) threads.emplace_back(body, i);
}

// Requests that are small and large enough to be split, with their results from one thread.
struct Known {
  Known() {
    const ScopedThreads threads(1);
    const Predictor predictor(ranker::MakeModel(), ranker::Weights(), ranker::kInputs,
                              ranker::kOutputs);
    Random random(2);
    for (const int64_t batch : {1, 0, 7, 600, 40}) {
      requests.push_back(ranker::Request(random, batch));
      results.push_back(predictor.Run(requests.back()));
    }
  }

  std::vector<NamedTensors> requests;
  std::vector<std::vector<Tensor>> results;
};

TEST(Threads, ShareThePoolWhileItIsResizedAndLoopsThrow) {
  const ScopedThreads threads(3);
  OnEachCaller([](int caller) {
    std::vector<int64_t> values(512);
    for (int round = 1; round <= 200; ++round) {
      if (caller == 0 && round % 20 == 0) SetNumThreads(2 + round % 3);
      ParallelFor(32, 1, [&](int64_t begin, int64_t end) {
        ParallelFor((end - begin) * 16, 4, [&](int64_t from, int64_t to) {
          for (int64_t i = from; i < to; ++i) ++values[begin * 16 + i];
        });
        std::this_thread::yield();
      });
      ASSERT_EQ(std::ranges::count(values, round), 512);
      const auto throwing = [](int64_t begin, int64_t) { Fail("from {}.", begin); };
      ASSERT_TRUE(Refuses([&] { ParallelFor(64, 1, throwing); }, "from 0."));
    }
  });
}

TEST(Threads, CallOnePredictorWithGoodAndBadRequests) {
  const Known known;
  const ScopedThreads threads(3);
  const Predictor predictor(ranker::MakeModel(), ranker::Weights(), ranker::kInputs,
                            ranker::kOutputs);
  OnEachCaller([&](int caller) {
    Random random(caller);
    std::vector<Tensor> outputs;
    for (int call = 0; call < 30; ++call) {
      const size_t which = random.Int(0, known.requests.size() - 1);
      predictor.Run(known.requests[which], outputs);
      for (size_t i = 0; i < outputs.size(); ++i)
        ASSERT_TRUE(Close(outputs[i], known.results[which][i]));
      if (call % 3 != 0) continue;
      const NamedTensors bad = ranker::BadRequest(random, call % 2 * 600, call / 3);
      ASSERT_TRUE(Refuses([&] { predictor.Run(bad, outputs); }, ""));
    }
  });
}

TEST(Threads, TakeTurnsAtAPredictorThatWritesItsWeights) {
  constexpr int kCalls = 25;
  const auto number = [](const Dims& shape, double value) {
    return MakeTensor(DataType::kFloat, shape, {value});
  };
  const Predictor counter(
      MakeNet({"FC count,w,b next", "FC next,w,b count"}),
      {{"count", number({1, 1}, 0)}, {"w", number({1, 1}, 1)}, {"b", number({1}, 1)}}, {},
      {"next"});
  OnEachCaller([&](int) {
    for (int call = 0; call < kCalls; ++call) {
      const double next = Values(counter.Run({})[0])[0];
      ASSERT_GT(Values(counter.State()[0].second)[0], next);
    }
  });
  EXPECT_EQ(Values(counter.State()[0].second)[0], 2 * kCallers * kCalls);
}

TEST(Threads, MakeAndRunNetsInWorkspacesWithOneParent) {
  const Known known;
  const ScopedThreads threads(3);
  const NetDef def = ranker::MakeModel();
  Workspace parent;
  for (const auto& [name, tensor] : ranker::Weights()) parent.Feed(name, tensor);
  OnEachCaller([&](int caller) {
    for (size_t round = 0; round < known.requests.size(); ++round) {
      const size_t which = (caller + round) % known.requests.size();
      Workspace workspace(&parent);
      for (const auto& [name, tensor] : known.requests[which]) workspace.Feed(name, tensor);
      workspace.RunNetOnce(def);
      ASSERT_TRUE(Close(workspace.Fetch("score"), known.results[which][0], 1e-4));
    }
  });
}

}  // namespace
}  // namespace doppio::test
