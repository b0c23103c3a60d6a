// Fuses the embedding lookups of each device into one TableLookups, with the operators that join
// and permute their results, so that each row is written once, where it is wanted.

#include <algorithm>
#include <map>

#include "doppio/operators/segment/table_lookups.h"

namespace doppio::segment {
namespace {

// Its place in forms::kReductions, or -1 if the operator is no lookup.
int LookupForm(const Graph& graph, int op) {
  for (int i = 0; i < std::ssize(forms::kReductions); ++i) {
    const Form& form = forms::kReductions[i];
    if (form.grouping == Grouping::kLengths && form.has(Role::kIndices) && graph.Is(op, form.name))
      return i;
  }
  return -1;
}

// Operators on one device whose results no other operator has read so far.
class Group {
 public:
  Group(Graph& graph, Device device, bool takes_joins)
      : graph_(graph), device_(device), takes_joins_(takes_joins) {}

  Device device() const { return device_; }

  void Visit(int op) {
    const Graph::Names inputs = graph_.inputs(op);
    std::vector<int> read;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (Has(graph_.Producer(op, i))) read.push_back(graph_.Producer(op, i));
    }
    const bool is_here = graph_.device(op) == device_;
    if (!read.empty()) {
      if (takes_joins_ && is_here && (AddJoin(op, read) || AddPermute(op, read))) return;
      Close();
    }
    if (!is_here || LookupForm(graph_, op) < 0) return;
    if (ops_.size() >= 4096) Close();  // each has three guards, which are numbered in 16 bits
    Add(op, {op, Joining::kNone}, {});
  }

  void Close() {
    // On a GPU even one lookup gains, as it no longer needs a launch for its offsets.
    if (std::ssize(ops_) > (device_.is_cpu() ? 1 : 0)) graph_.Fuse(ops_, MakeFused());
    ops_.clear();
    results_.clear();
  }

 private:
  // A value that no member reads.
  struct Result {
    int source;  // a lookup, or a join
    Joining joining;
    std::vector<ColumnRun> runs = {};
  };

  bool Has(int op) const { return std::ranges::binary_search(ops_, op); }

  void Add(int op, Result result, const std::vector<int>& read) {
    for (const int producer : read) results_.erase(producer);
    results_.emplace(op, std::move(result));
    ops_.push_back(op);
  }

  bool AddJoin(int op, const std::vector<int>& read) {
    const Joining joining = JoiningOf(graph_, op);
    if (joining == Joining::kNone) return false;
    // Waiting here for another device would keep this one from its own lookups.
    for (int i = 0, count = graph_.inputs(op).size(); i < count; ++i) {
      const int producer = graph_.Producer(op, i);
      if (producer >= 0 && graph_.device(producer) != device_) return false;
    }
    for (const int producer : read) {
      if (LookupForm(graph_, producer) < 0 || graph_.SoleReader(producer) != op) return false;
    }
    Add(op, {op, joining}, read);
    return true;
  }

  bool AddPermute(int op, const std::vector<int>& read) {
    if (read.size() > 1 || !PermutesJoined(graph_, read[0], op)) return false;
    std::optional<std::vector<ColumnRun>> runs = ConstantRuns(graph_, op);
    if (!runs || runs->empty()) return false;
    Add(op, {read[0], Joining::kColumns, std::move(*runs)}, read);
    return true;
  }

  Graph::Fused MakeFused() const {
    Graph::Fused fused = {"TableLookups"};
    ArgValue parts, joinings, runs;
    // These go after the lookups' own inputs. Each is keyed by the place in `parts` that names it.
    std::map<size_t, std::string> others;
    const auto add_part = [&](int form, const Graph::Names& inputs) {
      const size_t at = parts.ints.size();
      parts.ints.insert(parts.ints.end(),
                        {form, std::ssize(fused.inputs), -1, std::ssize(fused.outputs)});
      if (form < 0) return void(others[at + 1] = inputs[0]);
      const Form& roles = forms::kReductions[form];
      for (const Role role : {Role::kData, Role::kIndices, Role::kSegments})
        fused.inputs.push_back(inputs[roles[role]]);
      if (roles.has(Role::kWeights)) others[at + 2] = inputs[roles[Role::kWeights]];
    };
    const auto add_lookup = [&](int op) { add_part(LookupForm(graph_, op), graph_.inputs(op)); };
    for (const auto& [op, result] : results_) {
      if (result.joining == Joining::kNone) {
        add_lookup(op);
      } else {
        const Graph::Names inputs = graph_.inputs(result.source);
        for (int i = 0; i < std::ssize(inputs); ++i) {
          const int producer = graph_.Producer(result.source, i);
          Has(producer) ? add_lookup(producer) : add_part(-1, {inputs[i]});
        }
      }
      joinings.ints.push_back(static_cast<int64_t>(result.joining));
      for (const auto [from, size] : result.runs)
        runs.ints.insert(runs.ints.end(), {std::ssize(fused.outputs), from, size});
      fused.outputs.push_back(graph_.outputs(op)[0]);
    }
    for (const auto& [at, name] : others) {
      parts.ints[at] = std::ssize(fused.inputs);
      fused.inputs.push_back(name);
    }
    // Only the replaced operators read an order's lists.
    for (const auto& [op, result] : results_) {
      const Graph::Names inputs = graph_.inputs(op);
      if (!result.runs.empty())
        fused.inputs.insert(fused.inputs.end(), inputs.begin() + 1, inputs.end());
    }
    fused.args = {{"parts", parts}, {"joinings", joinings}};
    if (!runs.ints.empty()) fused.args.emplace_back("runs", runs);
    return fused;
  }

  Graph& graph_;
  Device device_;
  bool takes_joins_;
  std::vector<int> ops_;
  std::map<int, Result> results_;  // by the operator that writes it
};

template <bool kTakesJoins>
void FuseLookups(Graph& graph) {
  std::vector<Group> groups;
  for (int op = 0; op < graph.size(); ++op) {
    const Device device = graph.device(op);
    if (!std::ranges::contains(groups, device, &Group::device))
      groups.emplace_back(graph, device, kTakesJoins);
    for (Group& group : groups) group.Visit(op);
  }
  for (Group& group : groups) group.Close();
}

// The dot interaction has the first pick of a Concat. The second turn is for lookups that could not
// be fused along with their join.
const FusionRegistration kWithJoins(1, FuseLookups<true>);
const FusionRegistration kWithoutJoins(2, FuseLookups<false>);

}  // namespace
}  // namespace doppio::segment
