#include "doppio/operators/sharding/shard.h"

#include <algorithm>
#include <filesystem>

#include "doppio/core/io/net_file.h"
#include "doppio/core/net.h"
#include "doppio/utils/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/flags.h"
#include "tools/cli/inspection.h"
#include "tools/cli/ranks.h"
#include "tools/cli/setup.h"

namespace doppio::cli {
namespace {

constexpr int kMostRanks = 4096;

void PrintPlan(const sharding::ShardedNets& sharded, const std::string& folder) {
  for (int rank = 0; rank < FLAGS_ranks; ++rank) {
    Names names;
    int64_t bytes = 0, ids = 0;
    for (const sharding::Table& table : sharded.tables) {
      if (table.rank != rank) continue;
      names.push_back(Escape(table.name));
      bytes += table.bytes;
      ids += table.ids;
    }
    fmt::print("rank {}: {}\n", rank,
               names.empty() ? "no table"
                             : Format("{:.1f} MiB with the optimizer's state, {} ids a batch: {}",
                                      bytes / 0x1p20, ids, Join(names, ", ")));
  }
  for (const sharding::Table& table : sharded.tables) {
    if (!table.obstacle.empty())
      fmt::print("Every rank has {}: {}.\n", Escape(table.name), table.obstacle);
  }
  if (!sharded.gathered.empty())
    fmt::print("Every rank gathers the whole batch of: {}\n", Escape(Join(sharded.gathered, ", ")));
  if (!std::ranges::contains(sharded.nets[0].op(), "LocalRows", &OperatorDef::type))
    fmt::print("No input is split among the ranks. Has the batch only one example?\n");
  fmt::print("Wrote {0}. Run it with: mpirun -n {1} doppio run {0} ...\n", Escape(folder),
             FLAGS_ranks);
}

}  // namespace

void Shard(const std::string& path) {
  DOPPIO_ENFORCE(FLAGS_ranks > 0 && FLAGS_ranks <= kMostRanks,
                 "shard needs --ranks=N, from 1 to {}", kMostRanks);
  const std::string file = NetFile(path);
  NetDef net = ReadNet(file);
  DOPPIO_ENFORCE(sharding::StampOf(net).ranks == 0, "{}: it is one rank's net already",
                 Escape(file));
  const NetDef init = FLAGS_init_net.empty() ? NetDef() : ReadNet(FLAGS_init_net);
  const auto load = std::ranges::find(init.op(), "Load", &OperatorDef::type);
  DOPPIO_ENFORCE(load == init.op().end(),
                 "{}: {} would have every rank read every table; give its tensors with --weights",
                 Escape(FLAGS_init_net), OperatorLabel(*load, load - init.op().begin()));

  FLAGS_batch_size = 61;  // of inputs that are made up; unlike the likely sizes of a layer
  const Inspection inspection(file);
  for (const Inspection::Finding& finding : inspection.findings)
    DOPPIO_ENFORCE(!finding.is_problem, "{}", finding.message);
  if (!FLAGS_output.empty())
    net.mutable_external_output()->Add(inspection.outputs.begin(), inspection.outputs.end());
  DOPPIO_ENFORCE(net.external_output_size() > 0, "{}: the net names no output; give --output=LOSS",
                 Escape(file));
  DOPPIO_ENFORCE(!inspection.weights.empty(),
                 "shard needs --init_net or --weights, to know the tables");
  sharding::ShardedNets sharded;
  AboutFile(file, [&] {
    sharded = sharding::ShardNet(net, init, inspection.summary, inspection.weights, FLAGS_ranks);
  });

  const std::string folder =
      FLAGS_output_folder.empty()
          ? Format("{}_{}ranks", std::filesystem::path(file).replace_extension().string(),
                   FLAGS_ranks)
          : FLAGS_output_folder;
  AboutFile(folder, [&] { std::filesystem::create_directories(folder); });
  Names files;
  for (int i = 0; i < 2 * FLAGS_ranks; ++i) files.push_back(RankFile(folder, i / 2, i % 2));
  RequireDestinations(files, {file, FLAGS_init_net});
  for (int i = 0; i < 2 * FLAGS_ranks; ++i)
    WriteNet(files[i], (i % 2 ? sharded.inits : sharded.nets)[i / 2]);
  PrintPlan(sharded, folder);
}

}  // namespace doppio::cli
