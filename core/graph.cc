#include "doppio/core/graph.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "doppio/core/argument_parser.h"
#include "doppio/core/net.h"
#include "doppio/core/net_writer.h"
#include "doppio/core/passes.h"
#include "doppio/core/registry.h"

namespace doppio {
namespace {

// One thread may load a library while another optimizes a net.
constinit std::mutex fusions_mutex;

std::multimap<int, void (*)(Graph&)>& Fusions() {
  static auto& fusions = *new std::multimap<int, void (*)(Graph&)>;
  return fusions;
}

// A fusion moves reads and writes only to later places, so what is known of the net as it was still
// proves the next one safe.
class ProgramGraph final : public Graph {
 public:
  explicit ProgramGraph(Program& program)
      : program_(program),
        net_(program.net),
        reads_(size()),
        writes_(size()),
        taken_(size()),
        stays_(size(), true) {
    names_.Avoid(net_);
    for (const auto& [name, value] : program.constants) names_.Take(name);
    for (const std::string& name : program.variables) names_.Take(name);
    std::unordered_map<std::string, Value*> latest;
    for (int op = 0; op < size(); ++op) {
      for (const std::string& name : net_.op(op).input()) {
        Value*& value = latest[name];
        if (!value) value = &values_.emplace_back(name, -1);
        if (value->readers.empty() || value->readers.back() != op) value->readers.push_back(op);
        reads_[op].push_back(value);
      }
      for (const std::string& name : net_.op(op).output()) {
        Value*& value = latest[name];
        Value* old = std::exchange(value, &values_.emplace_back(name, op));
        if (old) old->next = value;
        writes_[op].push_back(value);
      }
    }
    for (const std::string& name : program.kept) {
      if (latest.contains(name)) latest[name]->readers.push_back(size());
    }
  }

  int size() const override { return net_.op_size(); }

  bool Is(int op, std::string_view type) const override {
    return op >= 0 && !taken_[op] && net_.op(op).type() == type;
  }
  Device device(int op) const override {
    const DeviceOption& option = net_.op(op).device_option();
    return option.device_type() == PROTO_CPU ? Device::Cpu() : Device::Cuda(option.device_id());
  }
  Names inputs(int op) const override {
    return {net_.op(op).input().begin(), net_.op(op).input().end()};
  }
  Names outputs(int op) const override {
    return {net_.op(op).output().begin(), net_.op(op).output().end()};
  }
  Arguments args(int op) const override {
    return ParseArguments(FindOperator(net_.op(op).type()).schema, net_.op(op), 0,
                          [](const std::string&) {});
  }

  int Producer(int op, int input) const override { return reads_[op][input]->producer; }

  int SoleReader(int op) const override {
    const std::vector<int>& readers = writes_[op][0]->readers;
    return readers.size() == 1 && readers[0] < size() ? readers[0] : -1;
  }

  int LastReader(int op, int output) const override {
    const std::vector<int>& readers = writes_[op][output]->readers;
    return readers.empty() ? -1 : readers.back();
  }

  const Tensor* Constant(int op, int input) const override {
    const auto found = program_.constants.find(net_.op(op).input(input));
    return found == program_.constants.end() ? nullptr : &found->second;
  }

  std::string AddConstant(const std::string& stem, Tensor value) override {
    std::string name = names_.Make(stem);
    program_.constants[name] = std::move(value);
    return name;
  }

  bool Fuse(const std::vector<int>& ops, const Fused& fused) override {
    const Device where = device(ops[0]);
    if (!where.is_cpu() && !FindOperator(fused.type).cuda) return false;
    if (std::ranges::any_of(ops, [&](int op) { return device(op) != where; })) return false;
    if (!IsSafe(ops, fused)) return false;
    NetDef made;
    OperatorDef& op = AddOp(made, &net_.op(ops[0]).device_option(), fused.type, fused.inputs,
                            fused.outputs, fused.args);
    op.set_debug_info(net_.op(ops[0]).debug_info());
    NetDef* unfused = nullptr;
    if (fused.may_decline) {
      Argument& arg = *op.add_arg();
      arg.set_name(kUnfusedArgument);
      unfused = arg.mutable_n();
    }
    for (const int member : ops) {
      if (unfused) *unfused->add_op() = net_.op(member);
      taken_[member] = true;
      stays_[member] = member == ops.back();
    }
    *net_.mutable_op(ops.back()) = std::move(op);
    return true;
  }

  void Finish() { KeepOperators(net_, stays_); }

 private:
  // What a blob holds from one write to the next. The caller reads after the last operator.
  struct Value {
    std::string name;
    int producer;
    std::vector<int> readers = {};
    const Value* next = nullptr;
  };

  bool IsSafe(const std::vector<int>& ops, const Fused& fused) const {
    const auto is_member = [&](int op) { return std::ranges::binary_search(ops, op); };
    const int last = ops.back();
    // Whether another operator is the next to write the blob, before the fused one runs.
    const auto is_overwritten = [&](const Value* value) {
      return value->next && value->next->producer < last && !is_member(value->next->producer);
    };
    const std::unordered_set<std::string_view> inputs(fused.inputs.begin(), fused.inputs.end());
    const std::unordered_set<std::string_view> outputs(fused.outputs.begin(), fused.outputs.end());
    if (outputs.size() < fused.outputs.size() ||
        std::ranges::any_of(outputs, [&](auto name) { return inputs.contains(name); })) {
      return false;
    }
    // They must also be able to run back to back, so a name stands for one value from outside.
    std::unordered_map<std::string_view, const Value*> named;
    for (const int op : ops) {
      if (taken_[op]) return false;
      for (const Value* value : reads_[op]) {
        if (is_member(value->producer)) continue;
        if (is_overwritten(value) || named.emplace(value->name, value).first->second != value)
          return false;
      }
      for (const Value* value : writes_[op]) {
        named[value->name] = value;
        const bool is_final = !value->next || value->next->producer > last;
        const bool is_output = is_final && outputs.contains(value->name);
        if ((outputs.contains(value->name) || inputs.contains(value->name)) &&
            is_overwritten(value))
          return false;
        for (const int reader : value->readers) {
          if (!is_member(reader) && !(is_output && reader > last)) return false;
        }
      }
    }
    return true;
  }

  Program& program_;
  NetDef& net_;
  FreshNames names_;
  std::deque<Value> values_;
  std::vector<std::vector<const Value*>> reads_;
  std::vector<std::vector<const Value*>> writes_;
  std::vector<bool> taken_;
  std::vector<bool> stays_;
};

}  // namespace

FusionRegistration::FusionRegistration(int stage, void (*fusion)(Graph&)) noexcept {
  const std::lock_guard lock(fusions_mutex);
  Fusions().emplace(stage, fusion);
}

void Fuse(Program& program) {
  std::unique_lock lock(fusions_mutex);
  const auto fusions = Fusions();
  lock.unlock();
  for (const auto& [stage, fusion] : fusions) {
    ProgramGraph graph(program);
    fusion(graph);
    graph.Finish();
  }
}

}  // namespace doppio
