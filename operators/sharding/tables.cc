#include "doppio/operators/sharding/tables.h"

#include <algorithm>
#include <map>

#include "doppio/core/registry.h"

namespace doppio::sharding {
namespace {

using Value = Flow::Value;

int PortNamed(const OperatorDef& op, std::string_view name) {
  const std::vector<Schema::Port>& ports = FindOperator(op.type()).schema.inputs().list;
  const auto port = std::ranges::find(ports, name, &Schema::Port::name);
  return port == ports.end() ? -1 : port - ports.begin();
}

bool PicksRows(const Flow::Step& step, const Value& table) {
  const std::string& type = step.op->type();
  const auto axis = std::ranges::find(step.op->arg(), "axis", &Argument::name);
  return step.inputs[0] == &table && !type.ends_with("Gradient") &&
         PortNamed(*step.op, "indices") > 0 &&
         (type == "Gather" ? axis == step.op->arg().end() || (axis->has_i() && axis->i() == 0)
                           : type.starts_with("SparseLengths") || type.contains("Segment"));
}

// Whether it makes a float32 row for each element of its last input, which Alltoall can carry.
bool IsLookup(const Flow::Step& step, const Value& table) {
  if (!PicksRows(step, table)) return false;
  const Value& pooled = *step.outputs[0];
  return !step.op->type().contains("Segment") && table.shape().size() == 2 && pooled.known &&
         pooled.shape().size() == 2 && pooled.type.dtype == DataType::kFloat;
}

class Tracer {
 public:
  Tracer(const Flow& flow, const std::set<std::string>& weights) : flow_(flow), weights_(weights) {}

  // Follows the table through all that reads it but its lookups. It can stay on one rank if the
  // trail ends in state that nothing else uses.
  Table Trace(const Value& start) const {
    Table table;
    table.name = start.name;
    table.blobs = {start.name};
    for (const int op : start.readers) {
      if (!IsLookup(flow_.step(op), start)) continue;
      table.lookups.insert(op);
      const int64_t ids = Product(flow_.step(op).inputs[PortNamed(Op(op), "indices")]->shape());
      table.ids += ids;
      table.traffic += ids * (start.shape()[1] * SizeOf(start.type.dtype) + kCacheLine);
    }
    bool escapes = false;
    for (std::vector<const Value*> open = {&start}; !open.empty() && !escapes;) {
      const Value& value = *open.back();
      open.pop_back();
      escapes |= value.is_output;
      if (const Value* state = flow_.Input(value.name)) {
        escapes |= !weights_.contains(value.name);
        if (table.blobs.insert(value.name).second) open.push_back(state);
      }
      for (const int op : value.readers) {
        if ((&value == &start && table.lookups.contains(op)) || !table.updates.insert(op).second)
          continue;
        escapes |= table.lookups.contains(op) || FindOperator(Op(op).type()).schema.has_effect();
        std::ranges::copy(flow_.step(op).outputs, std::back_inserter(open));
      }
    }
    for (const Value& value : flow_.values()) {
      if (!table.blobs.contains(value.name)) continue;
      if (value.writer < 0) table.bytes += Product(value.shape()) * SizeOf(value.type.dtype);
      escapes |= value.writer >= 0 && !table.updates.contains(value.writer);
    }
    if (escapes) {
      const auto other =
          std::ranges::find_if(start.readers, [&](int op) { return !table.lookups.contains(op); });
      table.obstacle = other == start.readers.end()
                           ? "it is an output, or is overwritten"
                           : Format("every rank needs what {} makes of it", flow_.label(*other));
    }
    AddGradientOperators(table);
    return table;
  }

 private:
  static constexpr int64_t kCacheLine = 64;

  const OperatorDef& Op(int op) const { return *flow_.step(op).op; }

  // Most do not read the table, and are its own because only its updates read them.
  void AddGradientOperators(Table& table) const {
    const auto stays = [&](const Value* output) {
      return !output->is_output && !flow_.Input(output->name) &&
             std::ranges::all_of(output->readers,
                                 [&](int op) { return table.updates.contains(op); });
    };
    // The set is walked backwards, and what joins comes earlier.
    for (auto op = table.updates.end(); op != table.updates.begin();) {
      for (const Value* input : flow_.step(*--op).inputs) {
        const int writer = input->writer;
        if (writer < 0 || !std::ranges::all_of(flow_.step(writer).outputs, stays)) continue;
        const std::string& type = Op(writer).type();
        if (PooledGradientInput(Op(writer)) >= 0 || type == "Unique" ||
            (type == "Concat" && JoinsGradients(writer))) {
          table.updates.insert(writer);
        }
      }
    }
  }

  bool JoinsGradients(int op) const {
    return std::ranges::all_of(flow_.step(op).inputs, [&](const Value* part) {
      return part->writer >= 0 && PooledGradientInput(Op(part->writer)) >= 0;
    });
  }

  const Flow& flow_;
  const std::set<std::string>& weights_;
};

// Tables that share an operator would have to share a rank, and stay on all instead.
void FindClashes(const Flow& flow, std::vector<Table>& tables) {
  std::map<int, Table*> owners;
  for (Table& table : tables) {
    if (!table.obstacle.empty()) continue;
    for (const std::set<int>* ops : {&table.lookups, &table.updates}) {
      for (const int op : *ops) {
        Table* other = owners.emplace(op, &table).first->second;
        if (other != &table)
          table.obstacle = other->obstacle = Format("{} serves two tables", flow.label(op));
      }
    }
  }
}

// The largest first, each to the rank where the larger of its two shares stays smallest.
void Balance(std::vector<Table*> tables, int ranks) {
  double bytes = 1, traffic = 1;
  for (const Table* table : tables) {
    bytes += table->bytes;
    traffic += table->traffic;
  }
  using Load = std::pair<double, double>;
  const auto plus = [&](Load load, const Table* table) {
    return Load(load.first + table->bytes / bytes, load.second + table->traffic / traffic);
  };
  const auto cost = [](Load load) {
    return std::pair(std::max(load.first, load.second), load.first + load.second);
  };
  std::ranges::stable_sort(tables, std::greater(), [&](Table* t) { return cost(plus({}, t)); });
  std::vector<Load> loads(ranks);
  for (Table* table : tables) {
    const auto best =
        std::ranges::min_element(loads, {}, [&](Load l) { return cost(plus(l, table)); });
    *best = plus(*best, table);
    table->rank = best - loads.begin();
  }
}

}  // namespace

int PooledGradientInput(const OperatorDef& op) {
  const std::string& type = op.type();
  const bool of_lookup =
      type == "GatherGradient" || (type.ends_with("Gradient") && type.contains("Lengths"));
  return of_lookup ? PortNamed(op, "gradient") : -1;
}

std::vector<Table> PlaceTables(const Flow& flow, const std::set<std::string>& weights, int ranks) {
  const Tracer tracer(flow, weights);
  std::vector<Table> tables;
  for (const Value& value : flow.values()) {
    const auto picks = [&](int op) { return PicksRows(flow.step(op), value); };
    if (value.writer < 0 && weights.contains(value.name) &&
        std::ranges::any_of(value.readers, picks))
      tables.push_back(tracer.Trace(value));
  }
  FindClashes(flow, tables);
  std::vector<Table*> free;
  for (Table& table : tables) {
    if (table.obstacle.empty()) free.push_back(&table);
  }
  Balance(free, ranks);
  return tables;
}

}  // namespace doppio::sharding
