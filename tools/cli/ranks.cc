#include "tools/cli/ranks.h"

#include <algorithm>
#include <filesystem>
#include <optional>
#include <ranges>

#include "doppio/core/io/net_file.h"
#include "doppio/operators/sharding/shard.h"
#include "doppio/utils/text.h"
#include "tools/cli/flags.h"
#include "tools/cli/inputs.h"

namespace doppio::cli {
namespace {

namespace fs = std::filesystem;

uint32_t Digest(std::string_view bytes) { return std::hash<std::string_view>()(bytes); }

// Hosts may mount the data in different places.
uint32_t DigestOfNamesAndSizes(const std::vector<std::string>& files) {
  std::string list;
  for (const fs::path file : files)
    list += Format("{} {}/", file.filename().string(), fs::file_size(file));
  return Digest(list);
}

}  // namespace

std::string RankFile(const std::string& folder, int rank, bool init) {
  return fs::path(folder) / Format("rank{}{}.pb", rank, init ? "_init" : "");
}

Ranks::Ranks(const std::string& path) : net_(path) {
  std::error_code ignored;
  is_sharded_ = fs::exists(RankFile(path, 0), ignored);
  if (!is_sharded_) return;
  DOPPIO_ENFORCE(FLAGS_init_net.empty(), "{} has each rank's init net, so leave out --init_net",
                 Escape(path));
  DOPPIO_ENFORCE(FLAGS_output != "*", "no rank has all blobs; --checkpoint saves all weights");
  const sharding::Stamp stamp = sharding::StampOf(ReadNet(RankFile(path, 0)));
  DOPPIO_ENFORCE(stamp.ranks > 0, "{} is not from doppio shard", Escape(RankFile(path, 0)));
  AboutFile(path, [&] { world_ = &collective::JoinWorld(); });
  world_->Meet(Format("running nets for {} ranks with the id {:x}", stamp.ranks, stamp.id));
  DOPPIO_ENFORCE(stamp.ranks == world_->size(),
                 "{} has nets for `mpirun -n {}`, not for {}; start that many, or shard again",
                 Escape(path), stamp.ranks, world_->size());
  net_ = RankFile(path, world_->rank());
  FLAGS_init_net = RankFile(path, world_->rank(), /*init=*/true);
  for (const std::string& file : {net_, FLAGS_init_net}) {
    DOPPIO_ENFORCE(sharding::StampOf(ReadNet(file)).id == stamp.id,
                   "{} does not belong with {}; shard again", Escape(file),
                   Escape(RankFile(path, 0)));
  }
  if (!is_first()) FLAGS_output = FLAGS_output_file = FLAGS_output_folder = "";
}

void Ranks::Agree(const Model& model) {
  if (!collective::IsMpiLoaded()) return;
  // One name may stand for different values on the ranks of any other net.
  DOPPIO_ENFORCE(is_sharded_ || FLAGS_checkpoint.empty(),
                 "a net with collective operators has checkpoints only if NET is a folder from "
                 "doppio shard");
  world_ = &collective::JoinWorld();
  world_->Meet(Format("set for {} iterations {} a checkpoint", FLAGS_iter,
                      FLAGS_checkpoint.empty() ? "without" : "with"));
  if (!is_sharded_) return;
  const std::vector<std::string> batches = BatchFiles();
  world_->Meet(Format("reading {} batch files whose names and sizes have the digest {:08x}",
                      batches.size(), DigestOfNamesAndSizes(batches)));
  NamedTensors weights = model.predictor().State();
  weights.insert(weights.end(), model.frozen().begin(), model.frozen().end());
  CompareWeights(weights);
  // --weights would supply the value that it had before training.
  for (const std::string& name : Split(FLAGS_output, ',')) {
    const auto holder = holders_.find(name);
    DOPPIO_ENFORCE(holder == holders_.end() || holder->second == 0,
                   "the output {} is on rank {}; --checkpoint saves all weights", Quote(name),
                   holder->second);
  }
}

void Ranks::CompareWeights(const NamedTensors& weights) {
  const std::map<std::string, Tensor> own(weights.begin(), weights.end());
  const auto names = std::views::keys(own);
  const std::vector<std::string> lists = world_->Share(
      "listing its weights", Join(std::vector(names.begin(), names.end()), std::string(1, '\0')));
  std::map<std::string, int> copies;
  for (int rank = 0; rank < world_->size(); ++rank) {
    for (const std::string& name : Split(lists[rank], '\0')) {
      holders_.emplace(name, rank);
      ++copies[name];
    }
  }
  for (const auto& [name, tensor] : own) {
    if (copies[name] < world_->size() || world_->size() == 1) continue;
    const Tensor dense = tensor.To(Device::Cpu()).Contiguous();
    world_->Meet(Format(
        "starting from {} {} with the digest {:08x}", Quote(name), dense.type(),
        Digest({static_cast<const char*>(dense.raw_data()), static_cast<size_t>(dense.nbytes())})));
  }
}

int64_t Ranks::Max(std::string_view doing, int64_t value) const {
  return world_ ? std::ranges::max(world_->Meet(doing, value)) : value;
}

void Ranks::PrepareCheckpoint() {
  // Learn now, and not after hours, that the folder cannot be written, or is not shared.
  std::optional<AtomicFile> probe;
  AboutFile(FLAGS_checkpoint, [&] {
    if (!is_first()) return;
    AtomicFile::RemoveLeftovers(FLAGS_checkpoint);
    if (world_) probe.emplace(FLAGS_checkpoint);
  });
  if (!world_) return;
  const std::string doing = "preparing its checkpoint";
  const std::string name = probe ? fs::path(probe->temporary_path()).filename().string() : "";
  const fs::path seen = fs::weakly_canonical(fs::absolute(FLAGS_checkpoint))
                            .replace_filename(world_->Share(doing, name)[0]);
  const bool is_missed = Max(doing, !fs::exists(seen));
  probe.reset();
  parts_folder_ = world_->Share(doing, is_first() ? PickPartsFolder(FLAGS_checkpoint) : "")[0];
  DOPPIO_ENFORCE(!is_missed, "{}: its folder is not the same on all ranks",
                 Escape(FLAGS_checkpoint));
}

Checkpoint Ranks::Load(const NamedTensors& like) const {
  std::set<std::string> others;
  for (const auto& [name, rank] : holders_) others.insert(name);
  return LoadCheckpoint(FLAGS_checkpoint, like, others);
}

void Ranks::Save(Checkpoint checkpoint) const {
  if (!world_) return SaveCheckpoint(FLAGS_checkpoint, checkpoint);
  std::erase_if(checkpoint.state,
                [&](const auto& named) { return holders_.at(named.first) != world_->rank(); });
  SaveCheckpointPart(FLAGS_checkpoint, parts_folder_, world_->rank(), checkpoint);
  world_->Meet(Format("saving iteration {}", checkpoint.iteration));
  if (is_first())
    SaveCheckpointManifest(FLAGS_checkpoint, parts_folder_, world_->size(), checkpoint.iteration);
  world_->Meet("done saving");  // or the next part could be taken for an old one
}

void LeaveRanks() {
  if (collective::World* world = collective::JoinedWorld()) world->Leave();
}

std::string RankPrefix() {
  const collective::World* world = collective::JoinedWorld();
  return world ? Format("rank {}: ", world->rank()) : "";
}

}  // namespace doppio::cli
