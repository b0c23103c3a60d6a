#include <algorithm>

#include "doppio/utils/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/flags.h"
#include "tools/cli/model.h"
#include "tools/cli/profile.h"
#include "tools/cli/trainer.h"

namespace doppio::cli {
namespace {

// A matrix is shown by rows; higher ranks as the matrix of their last dimension.
void PrintTensor(const std::string& name, const Tensor& tensor) {
  constexpr int64_t kRows = 8, kColumns = 8;
  fmt::print("{}: {}\n", Escape(name), tensor.type());
  if (tensor.numel() == 0) return;
  const int64_t columns = tensor.rank() > 0 ? tensor.shape().back() : 1;
  const int64_t rows = tensor.numel() / columns;
  const Tensor corner = tensor.View({rows, columns})
                            .Slice(0, 0, std::min(rows, kRows))
                            .Slice(1, 0, std::min(columns, kColumns))
                            .To(Device::Cpu())
                            .Contiguous();
  Dispatch(AllTypes{}, tensor.dtype(), [&]<class T>() {
    int64_t column = 0;
    for (const ComputeType<T> value : corner.values<T>()) {
      if constexpr (std::is_floating_point_v<ComputeType<T>>) {
        fmt::print("  {:.6g}", value);
      } else {
        fmt::print("  {}", value);
      }
      if (++column % corner.size(1) == 0) fmt::print("{}\n", columns > kColumns ? "  ..." : "");
    }
  });
  if (rows > kRows) fmt::print("  ...\n");
}

}  // namespace

void Run(const std::string& net) {
  DOPPIO_ENFORCE(FLAGS_iter > 0, "--iter is {}, and must be at least 1", FLAGS_iter);
  Ranks ranks(NetFile(net));
  const Model model(ranks.net(), /*generate_inputs=*/false);
  ranks.Agree(model);
  std::optional<Trainer> trainer(std::in_place, model, ranks);
  const int64_t done = model.predictor().iteration();

  if (!IsGiven("iter") && model.num_batches() > 1 && ranks.is_first()) {
    OptionsFromFlags().warn(
        Format("without --iter, only the first of the {} batches is run", model.num_batches()));
  }

  Profile profile;
  NamedTensors batch;
  std::vector<Tensor> results;
  for (int64_t i = done; i < FLAGS_iter; ++i) {
    if (i == done || model.num_batches() > 1) batch = model.LoadBatch(i % model.num_batches());
    model.AboutCall(i % model.num_batches(), [&] {
      if (Profile::IsWanted()) {
        profile.Add(model.predictor().Profile(batch, results));
      } else {
        model.predictor().Run(batch, results);
      }
    });
    trainer->AfterIteration(i + 1, results);
  }
  trainer.reset();  // ends its line
  if (!ranks.is_first()) return;
  // With a checkpoint that is that far already, only the weights have values.
  if (done >= FLAGS_iter && FLAGS_output_file.empty() && FLAGS_output_folder.empty()) return;
  if (!model.SaveOutputs(results)) {
    for (const auto& [name, tensor] : model.Outputs(results)) PrintTensor(name, tensor);
  }
  profile.Print();
  profile.WriteTrace();
}

}  // namespace doppio::cli
