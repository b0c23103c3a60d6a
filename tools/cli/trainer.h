#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "tools/cli/model.h"
#include "tools/cli/progress.h"
#include "tools/cli/ranks.h"

namespace doppio::cli {

// What `run` does around the iterations of a net that trains: it watches the loss, and saves and
// resumes checkpoints. For any other net it does nothing.
class Trainer {
 public:
  // Resumes, if the flags say so.
  Trainer(const Model& model, Ranks& ranks);

  // Fails if the loss is not finite. After Ctrl-C it saves, and ends the process by that signal.
  void AfterIteration(int64_t iteration, const std::vector<Tensor>& results);

 private:
  using Clock = std::chrono::steady_clock;

  void Resume();
  // On the first rank.
  void Tell(const std::string& line) const;
  void Save(int64_t iteration, const std::vector<Tensor>& results);
  [[noreturn]] void StopRuined(const std::string& blob, int64_t iteration,
                               const std::vector<Tensor>& results) const;

  const Model& model_;
  Ranks& ranks_;
  std::string loss_;
  std::optional<Progress> progress_;
  std::optional<int64_t> saved_iteration_;
  Clock::time_point saved_at_ = Clock::now();
};

}  // namespace doppio::cli
