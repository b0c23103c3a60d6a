#include "doppio/operators/sharding/shard.h"

#include <algorithm>

#include "doppio/core/net.h"
#include "doppio/core/passes.h"
#include "doppio/operators/sharding/rewrite.h"
#include "doppio/utils/text.h"

namespace doppio::sharding {
namespace {

constexpr const char* kRanksArgument = "shard_ranks";
constexpr const char* kIdArgument = "shard_id";

// Every writer of a needed name stays, because a random operator's numbers depend on how many have
// written its output before.
NetDef InitOf(const NetDef& init, const NetDef& net, const std::set<std::string>& foreign) {
  std::set<std::string> needed;
  for (const OperatorDef& op : net.op()) needed.insert(op.input().begin(), op.input().end());
  std::vector<bool> keep(init.op_size());
  for (int i = init.op_size() - 1; i >= 0; --i) {
    const OperatorDef& op = init.op(i);
    keep[i] = std::ranges::any_of(op.output(), [&](auto& name) { return needed.contains(name); });
    if (!keep[i]) continue;
    needed.insert(op.input().begin(), op.input().end());
    for (const std::string& name : op.output()) {
      DOPPIO_ENFORCE(!foreign.contains(name),
                     "a rank needs {} of the init net, which makes {}, another rank's; make each "
                     "table apart",
                     OperatorLabel(op, i), Quote(name));
    }
  }
  NetDef own = init;
  KeepOperators(own, keep);
  own.clear_external_output();
  return own;
}

void SetStamp(ShardedNets& sharded) {
  std::string bytes;
  for (const auto* nets : {&sharded.nets, &sharded.inits}) {
    for (const NetDef& net : *nets)
      bytes += std::to_string(std::hash<std::string>()(net.SerializeAsString()));
  }
  const Stamp stamp = {std::ssize(sharded.nets),
                       static_cast<int64_t>(std::hash<std::string>()(bytes) >> 1)};
  for (auto* nets : {&sharded.nets, &sharded.inits}) {
    for (NetDef& net : *nets) {
      for (const auto& [name, value] :
           {std::pair(kRanksArgument, stamp.ranks), std::pair(kIdArgument, stamp.id)}) {
        Argument& arg = *net.add_arg();
        arg.set_name(name);
        arg.set_i(value);
      }
    }
  }
}

}  // namespace

ShardedNets ShardNet(const NetDef& net, const NetDef& init, const NetSummary& summary,
                     const std::set<std::string>& weights, int ranks) {
  DOPPIO_ENFORCE(ranks > 0, "there must be a rank or more, not {}", ranks);
  DOPPIO_ENFORCE(net.external_output_size() > 0, "the net names no output");
  const Flow flow(net, summary);
  for (const Flow::Value& value : flow.values()) {
    DOPPIO_ENFORCE(
        value.writer >= 0 || value.known,
        "{}: the shape of {} is not known; give it with --batches, --weights or --init_net",
        flow.label(value.readers[0]), Quote(value.name));
  }

  ShardedNets sharded;
  sharded.tables = PlaceTables(flow, weights, ranks);
  RankNets nets(net, ranks);
  for (const auto& [name, facts] : summary.after) nets.Avoid(name);
  sharded.gathered = Rewrite(flow, sharded.tables, nets);
  sharded.nets = nets.Finish();
  for (int rank = 0; rank < ranks; ++rank) {
    std::set<std::string> foreign;
    for (const Table& table : sharded.tables) {
      if (table.rank != rank && table.rank != kEveryRank)
        foreign.insert(table.blobs.begin(), table.blobs.end());
    }
    NetDef& own = sharded.nets[rank];
    own.clear_external_input();
    for (const std::string& name : net.external_input()) {
      if (!foreign.contains(name)) own.add_external_input(name);
    }
    sharded.inits.push_back(InitOf(init, own, foreign));
  }
  SetStamp(sharded);
  return sharded;
}

Stamp StampOf(const NetDef& net) {
  Stamp stamp;
  for (const Argument& arg : net.arg()) {
    if (arg.name() == kRanksArgument) stamp.ranks = arg.i();
    if (arg.name() == kIdArgument) stamp.id = arg.i();
  }
  return stamp;
}

}  // namespace doppio::sharding
