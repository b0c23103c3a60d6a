#include "doppio/operators/sharding/rewrite.h"

#include <algorithm>
#include <map>
#include <utility>

#include "doppio/operators/sharding/row_rules.h"

namespace doppio::sharding {
namespace {

using Value = Flow::Value;
using Features = std::vector<RankNets::Feature>;

// The forms in which the ranks have a value so far.
struct Held {
  bool whole = false;  // under its own name; for a table's values, on its rank
  std::string rows;
  std::string partial;
};

// Lookups of one key have as many rows in every batch, and so can share an exchange.
using Key = std::pair<int64_t, std::string>;

// The lookups that have run and are not exchanged yet.
struct Waiting {
  Features features;
  std::string none;
};

class Rewriter {
 public:
  Rewriter(const Flow& flow, const std::vector<Table>& tables, RankNets& nets)
      : flow_(flow), nets_(nets), held_(flow.values().size()) {
    for (const Table& table : tables) {
      if (table.rank == kEveryRank) continue;
      lookups_.insert(table.lookups.begin(), table.lookups.end());
      for (const int op : table.lookups) owners_[op] = table.rank;
      for (const int op : table.updates) owners_[op] = table.rank;
    }
    for (const Value& value : flow.values()) held(&value).whole = value.writer < 0;
  }

  Names Run() {
    for (; op_ < flow_.size(); ++op_) {
      const Flow::Step& step = flow_.step(op_);
      nets_.PlaceLike(*step.op);
      if (looked_up_.contains(op_)) continue;
      if (lookups_.contains(op_)) {
        LookUp(op_);
      } else if (owners_.contains(op_)) {
        Update(step);
      } else if (!OnPartialSums(step) && !OnRows(step)) {
        // What only prints or saves does so once.
        Write(step.outputs.empty() ? 0 : kEveryRank, step, {}, {});
      }
    }
    for (const Value& value : flow_.values()) {
      if (value.lasts) Whole(&value);
    }
    return std::move(gathered_);
  }

 private:
  Held& held(const Value* value) { return held_[value - flow_.values().data()]; }
  static Key KeyOf(const Flow::Step& step, const Value* pooled) {
    return {pooled->shape()[0], step.op->type().starts_with("Gather") ? step.inputs[1]->name : ""};
  }

  // Forms that are left out are whole.
  void Write(int rank, const Flow::Step& step, std::vector<Form> in, std::vector<Form> out) {
    in.resize(step.inputs.size(), Form::kWhole);
    out.resize(step.outputs.size(), Form::kWhole);
    Names inputs, outputs;
    for (size_t i = 0; i < in.size(); ++i) {
      const Value* input = step.inputs[i];
      const auto returned = returned_.find(op_);
      inputs.push_back(returned != returned_.end() && PooledGradientInput(*step.op) == int(i)
                           ? returned->second
                       : in[i] == Form::kWhole ? Whole(input)
                       : in[i] == Form::kRows  ? Rows(input)
                                               : held(input).partial);
    }
    for (size_t i = 0; i < out.size(); ++i) {
      const Value* output = step.outputs[i];
      Held& now = held(output);
      now.whole = out[i] == Form::kWhole;
      const size_t old =
          std::ranges::find(step.inputs, output->name, &Value::name) - step.inputs.begin();
      const bool in_place = old < in.size() && in[old] == out[i];
      outputs.push_back(
          now.whole  ? output->name
          : in_place ? inputs[old]
                     : nets_.Fresh(output->name + (out[i] == Form::kRows ? "_rows" : "_partial")));
      if (!now.whole) (out[i] == Form::kRows ? now.rows : now.partial) = outputs.back();
    }
    nets_.Copy(rank, *step.op, inputs, outputs);
  }

  bool OnRows(const Flow::Step& step) {
    const std::optional<RowLayout> layout = FindRowLayout(step);
    if (!layout) return false;
    bool pays = layout->is_heavy;
    for (size_t i = 0; i < step.inputs.size(); ++i)
      pays |= layout->inputs[i] == Form::kRows && !held(step.inputs[i]).rows.empty();
    if (pays) Write(kEveryRank, step, layout->inputs, layout->outputs);
    return pays;
  }

  // What is linear can come before the sum over the ranks, so that all gradients share a bucket.
  bool OnPartialSums(const Flow::Step& step) {
    const std::string& type = step.op->type();
    if (type != "Sum" && type != "Copy" && type != "ResizeLike") return false;
    const size_t terms = type == "Sum" ? step.inputs.size() : 1;
    for (size_t i = 0; i < terms; ++i) {
      if (held(step.inputs[i]).whole || held(step.inputs[i]).partial.empty()) return false;
    }
    Write(kEveryRank, step, std::vector(terms, Form::kPartial), {Form::kPartial});
    return true;
  }

  const std::string& Whole(const Value* value) {
    if (held(value).whole) return value->name;
    if (held(value).partial.empty()) {
      nets_.Add(kEveryRank, "Allgather", {Rows(value)}, {value->name});
      gathered_.push_back(value->name);
      held(value).whole = true;
      return value->name;
    }
    // All other partial sums that are still needed go with it.
    Names partials, sums;
    for (const Value& other : flow_.values()) {
      const bool needed = other.lasts || (!other.readers.empty() && other.readers.back() >= op_);
      Held& now = held(&other);
      if (now.whole || now.partial.empty() || !needed || other.type.dtype != value->type.dtype)
        continue;
      partials.push_back(now.partial);
      sums.push_back(other.name);
      now.whole = true;
    }
    nets_.Add(kEveryRank, "Allreduce", partials, sums);
    return value->name;
  }

  const std::string& Rows(const Value* value) {
    std::string& rows = held(value).rows;
    if (unexchanged_.contains(value)) ExchangeLookups();
    if (rows.empty()) {
      const std::string& whole = Whole(value);
      nets_.TakeRows(whole, rows = nets_.Fresh(value->name + "_rows"));
    }
    return rows;
  }

  void LookUp(int op) {
    const Flow::Step& step = flow_.step(op);
    const Value* pooled = step.outputs[0];
    Names inputs;
    for (const Value* input : step.inputs) inputs.push_back(Whole(input));
    Waiting& waiting = waiting_[KeyOf(step, pooled)];
    if (waiting.none.empty()) {
      nets_.Add(kEveryRank, "ConstantFill", {inputs.back()},
                {waiting.none = nets_.Fresh("no_pooled")},
                {{"extra_shape", {0}}, {"dtype", {TensorProto::FLOAT}, false}});
    }
    held(pooled).rows = nets_.Fresh(pooled->name + "_rows");
    waiting.features.push_back(
        {owners_[op], pooled->shape()[1], nets_.Fresh(pooled->name + "_here"), held(pooled).rows});
    nets_.Copy(owners_[op], *step.op, inputs, {waiting.features.back().at_owner});
    unexchanged_.insert(pooled);
    looked_up_.insert(op);
  }

  // Later lookups whose inputs are ready run now, so that no rank waits for another's turn.
  void ExchangeLookups() {
    for (const int op : lookups_) {
      const auto is_ready = [&](const Value* input) { return held(input).whole; };
      if (!looked_up_.contains(op) && std::ranges::all_of(flow_.step(op).inputs, is_ready))
        LookUp(op);
    }
    for (const auto& [key, waiting] : waiting_) nets_.Scatter(waiting.features, waiting.none);
    waiting_.clear();
    unexchanged_.clear();
  }

  // The gradient of a lookup's output, if the ranks have only their rows of it.
  const Value* SplitGradient(int op) {
    const int input = PooledGradientInput(*flow_.step(op).op);
    if (input < 0 || returned_.contains(op)) return nullptr;
    const Value* gradient = flow_.step(op).inputs[input];
    const bool is_split = !held(gradient).whole && !held(gradient).rows.empty();
    return is_split && gradient->shape().size() == 2 && gradient->type.dtype == DataType::kFloat
               ? gradient
               : nullptr;
  }

  void Update(const Flow::Step& step) {
    if (SplitGradient(op_)) {
      std::map<Key, Features> ready;
      for (auto at = owners_.find(op_); at != owners_.end(); ++at) {
        const auto& [op, rank] = *at;
        const Value* gradient = SplitGradient(op);
        if (!gradient) continue;
        returned_[op] = nets_.Fresh(gradient->name + "_here");
        ready[KeyOf(flow_.step(op), gradient)].push_back(
            {rank, gradient->shape()[1], returned_[op], Rows(gradient)});
      }
      for (const auto& [key, features] : ready) nets_.Return(features);
    }
    Write(owners_[op_], step, {}, {});
  }

  const Flow& flow_;
  RankNets& nets_;
  std::vector<Held> held_;
  Names gathered_;
  int op_ = 0;

  // The rank of each operator that belongs to a table.
  std::map<int, int> owners_;
  std::set<int> lookups_;
  std::set<int> looked_up_;
  std::map<Key, Waiting> waiting_;
  std::set<const Value*> unexchanged_;
  // By gradient operator: the blob in which its rank has got the pooled gradient.
  std::map<int, std::string> returned_;
};

}  // namespace

Names Rewrite(const Flow& flow, const std::vector<Table>& tables, RankNets& nets) {
  return Rewriter(flow, tables, nets).Run();
}

}  // namespace doppio::sharding
