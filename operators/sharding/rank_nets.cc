#include "doppio/operators/sharding/rank_nets.h"

#include <algorithm>

namespace doppio::sharding {
namespace {

RankNets::IntArg Scalar(const char* name, int64_t value) { return {name, {value}, false}; }

}  // namespace

RankNets::RankNets(const NetDef& model, int ranks) {
  NetDef empty = model;
  empty.clear_op();
  nets_.assign(ranks, empty);
  names_.Avoid(model);
}

void RankNets::Copy(int rank, const OperatorDef& op, const Names& inputs, const Names& outputs) {
  for (int r = 0; r < std::ssize(nets_); ++r) {
    if (rank != kEveryRank && rank != r) continue;
    OperatorDef& copy = *nets_[r].add_op() = op;
    copy.mutable_input()->Assign(inputs.begin(), inputs.end());
    copy.mutable_output()->Assign(outputs.begin(), outputs.end());
  }
}

void RankNets::Add(int rank, const std::string& type, const Names& inputs, const Names& outputs,
                   const std::vector<IntArg>& args) {
  OperatorDef op;
  op.set_type(type);
  if (device_) *op.mutable_device_option() = *device_;
  for (const auto& [name, values, is_list] : args) {
    Argument& arg = *op.add_arg();
    arg.set_name(name);
    is_list ? arg.mutable_ints()->Assign(values.begin(), values.end()) : arg.set_i(values[0]);
  }
  Copy(rank, op, inputs, outputs);
}

void RankNets::TakeRows(const std::string& whole, const std::string& rows) {
  for (int r = 0; r < std::ssize(nets_); ++r)
    Add(r, "LocalRows", {whole}, {rows}, {Scalar("rank", r), Scalar("ranks", nets_.size())});
}

std::vector<RankNets::Share> RankNets::Sort(const std::vector<Feature>& features,
                                            std::vector<int64_t>& widths) const {
  std::vector<Share> shares(nets_.size());
  widths.assign(nets_.size(), 0);
  for (const Feature& feature : features) {
    shares[feature.rank].at_owner.push_back(feature.at_owner);
    shares[feature.rank].rows.push_back(feature.rows);
    shares[feature.rank].widths.push_back(feature.width);
    widths[feature.rank] += feature.width;
  }
  return shares;
}

std::string RankNets::Join(int rank, const Names& parts, const std::string& joined) {
  if (parts.size() == 1) return parts[0];
  Add(rank, "MergePooledEmbeddings", parts, {joined});
  return joined;
}

void RankNets::Scatter(const std::vector<Feature>& features, const std::string& none) {
  std::vector<int64_t> widths, arrived_widths, first_of_rank;
  const std::vector<Share> shares = Sort(features, widths);
  const std::string own = Fresh("pooled_here"), arrived = Fresh("pooled_by_rank");
  for (int r = 0; r < std::ssize(shares); ++r) {
    const std::string sent = shares[r].at_owner.empty() ? none : Join(r, shares[r].at_owner, own);
    Add(r, "Alltoall", {sent}, {arrived}, {{"widths", widths}, Scalar("rank", r)});
    first_of_rank.push_back(arrived_widths.size());
    std::ranges::copy(shares[r].widths, std::back_inserter(arrived_widths));
  }
  std::vector<int64_t> order, ordered_widths;
  Names rows;
  for (const Feature& feature : features) {
    order.push_back(first_of_rank[feature.rank]++);
    ordered_widths.push_back(feature.width);
    rows.push_back(feature.rows);
  }
  std::string ordered = arrived;
  if (!std::ranges::is_sorted(order)) {
    ordered = Fresh("pooled_in_order");
    Add(kEveryRank, "PermutePooledEmbs", {arrived}, {ordered},
        {{"dims", arrived_widths}, {"permute", order}});
  }
  Add(kEveryRank, "Split", {ordered}, rows, {Scalar("axis", 1), {"split", ordered_widths}});
}

void RankNets::Return(const std::vector<Feature>& features) {
  std::vector<int64_t> widths;
  const std::vector<Share> shares = Sort(features, widths);
  Names rows;
  for (const Share& share : shares) std::ranges::copy(share.rows, std::back_inserter(rows));
  const std::string sent = Join(kEveryRank, rows, Fresh("pooled_by_rank_grad"));
  const std::string own = Fresh("pooled_here_grad");
  Add(kEveryRank, "AlltoallGradient", {sent}, {own}, {{"widths", widths}});
  for (int r = 0; r < std::ssize(shares); ++r) {
    if (!shares[r].at_owner.empty())
      Add(r, "Split", {own}, shares[r].at_owner, {Scalar("axis", 1), {"split", shares[r].widths}});
  }
}

}  // namespace doppio::sharding
