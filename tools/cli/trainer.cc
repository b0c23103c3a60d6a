#include "tools/cli/trainer.h"

#include <algorithm>
#include <cmath>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <numeric>

#include "doppio/utils/text.h"
#include "tools/cli/flags.h"

namespace doppio::cli {
namespace {

constexpr std::chrono::minutes kDefaultInterval{5};

// A reason to save. The others are the numbers of signals, which are higher.
constexpr int kSaveIsDue = 1;

volatile std::sig_atomic_t pending_signal = 0;

// A second signal ends the process at once, which leaves the last checkpoint whole.
void OnSignal(int signal) {
  pending_signal = signal;
  std::signal(signal, SIG_DFL);
}

// Whether it has a NaN or an infinity.
bool IsRuined(const Tensor& tensor) {
  if (!tensor.defined() || !IsFloating(tensor.dtype())) return false;
  const Tensor dense = tensor.To(Device::Cpu()).Contiguous();
  bool found = false;
  Dispatch(FloatTypes{}, dense.dtype(), [&]<class T>() {
    for (const ComputeType<T> value : dense.values<T>()) found |= !std::isfinite(value);
  });
  return found;
}

double Mean(const Tensor& tensor) {
  const Tensor dense = tensor.To(Device::Cpu()).To(DataType::kDouble);
  const std::span<const double> values = dense.values<double>();
  return std::accumulate(values.begin(), values.end(), 0.0) / std::max<size_t>(values.size(), 1);
}

}  // namespace

Trainer::Trainer(const Model& model, Ranks& ranks)
    : model_(model), ranks_(ranks), loss_(model.loss()) {
  DOPPIO_ENFORCE(!FLAGS_checkpoint.empty() || (!FLAGS_resume && !IsGiven("checkpoint_every")),
                 "--resume and --checkpoint_every need --checkpoint=F");
  DOPPIO_ENFORCE(FLAGS_checkpoint_every >= 0, "--checkpoint_every must not be negative");
  if (!loss_.empty() && FLAGS_iter > 1 && ranks.is_first()) progress_.emplace(FLAGS_iter);
  if (FLAGS_checkpoint.empty()) return;
  if (std::filesystem::exists(FLAGS_checkpoint)) {
    DOPPIO_ENFORCE(FLAGS_resume,
                   "{} exists; add --resume to continue from it, or remove it to start over",
                   Escape(FLAGS_checkpoint));
    Resume();
  } else {
    const std::string extension = std::filesystem::path(FLAGS_checkpoint).extension();
    DOPPIO_ENFORCE(extension != ".npz" && extension != ".npy" && extension != ".minidb",
                   "a checkpoint is a safetensors file, so {} should not end in {}",
                   Escape(FLAGS_checkpoint), extension);
    if (FLAGS_resume) {
      Tell(Format("doppio: there is no {} yet, so this run starts from the beginning",
                  Escape(FLAGS_checkpoint)));
    }
  }
  ranks.PrepareCheckpoint();
  ranks.Max(Format("starting after iteration {}", model.predictor().iteration()));
  std::signal(SIGINT, OnSignal);
  std::signal(SIGTERM, OnSignal);
  // mpirun passes this one on and waits. After the others it soon kills the ranks.
  if (!ranks.is_alone()) std::signal(SIGUSR1, OnSignal);
}

void Trainer::Tell(const std::string& line) const {
  if (ranks_.is_first()) fmt::print(stderr, "{}\n", line);
}

void Trainer::Resume() {
  NamedTensors like = model_.predictor().State();
  const size_t written = like.size();
  like.insert(like.end(), model_.frozen().begin(), model_.frozen().end());
  Checkpoint checkpoint = ranks_.Load(like);
  // The others may be packed or folded already, so they cannot be replaced.
  for (size_t i = written; i < like.size(); ++i) {
    const Tensor given = like[i].second.To(Device::Cpu()).Contiguous();
    DOPPIO_ENFORCE(
        std::memcmp(given.raw_data(), checkpoint.state[i].second.raw_data(), given.nbytes()) == 0,
        "{}: {}, which is not trained, has other values in it than in this run's weights",
        Escape(FLAGS_checkpoint), Quote(like[i].first));
  }
  checkpoint.state.resize(written);
  model_.predictor().Restore(std::move(checkpoint.state), checkpoint.iteration);
  saved_iteration_ = checkpoint.iteration;
  Tell(Format("resuming after iteration {} of {}{}", checkpoint.iteration, FLAGS_iter,
              checkpoint.iteration >= FLAGS_iter ? "; --iter is the total, so none is left" : ""));
}

void Trainer::AfterIteration(int64_t iteration, const std::vector<Tensor>& results) {
  // Of a net that does not name its loss, the first output is taken for it if it is one float.
  const Tensor* loss = loss_.empty() ? nullptr : model_.Result(results, loss_);
  if (loss && IsFloating(loss->dtype()) && (model_.names_loss() || loss->numel() == 1)) {
    const double mean = Mean(*loss);
    if (!std::isfinite(mean)) StopRuined(loss_, iteration, results);
    if (progress_) progress_->Add(iteration, mean);
  }
  if (FLAGS_checkpoint.empty()) return;
  const bool due = FLAGS_checkpoint_every ? iteration % FLAGS_checkpoint_every == 0
                                          : Clock::now() - saved_at_ >= kDefaultInterval;
  // All ranks do what any has a reason to.
  const int reason =
      ranks_.Max("between iterations", std::max(int{pending_signal}, due ? kSaveIsDue : 0));
  if (reason || iteration == FLAGS_iter) Save(iteration, results);
  if (reason <= kSaveIsDue) return;
  progress_.reset();
  Tell(Format("stopped after iteration {}; add --resume to continue from {}", iteration,
              Escape(FLAGS_checkpoint)));
  ranks_.Max("stopping");
  std::signal(reason, SIG_DFL);
  std::raise(reason);
}

void Trainer::Save(int64_t iteration, const std::vector<Tensor>& results) {
  Checkpoint checkpoint = {iteration, model_.predictor().State()};
  // A gradient can ruin the weights one iteration before the loss shows it.
  for (const auto& [name, tensor] : checkpoint.state) {
    if (!loss_.empty() && IsRuined(tensor)) StopRuined(name, iteration, results);
  }
  checkpoint.state.insert(checkpoint.state.end(), model_.frozen().begin(), model_.frozen().end());
  ranks_.Save(std::move(checkpoint));
  saved_iteration_ = iteration;
  saved_at_ = Clock::now();
}

// The blobs still hold this iteration's values, so the earliest ruined one shows where it began.
void Trainer::StopRuined(const std::string& blob, int64_t iteration,
                         const std::vector<Tensor>& results) const {
  std::string origin;
  model_.predictor().VisitBlobs(
      [&](const std::string& label, const std::string& name, const Tensor& value) {
        const Tensor* returned = model_.Result(results, name);
        if (origin.empty() && IsRuined(returned ? *returned : value))
          origin = Format("; the first such value is in {}, from {}", Quote(name), label);
      });
  Fail("{} turned NaN or infinite in iteration {}{}{}", Quote(blob), iteration, origin,
       saved_iteration_
           ? Format("\n{} keeps iteration {}", Escape(FLAGS_checkpoint), *saved_iteration_)
           : "");
}

}  // namespace doppio::cli
