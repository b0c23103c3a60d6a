#include "tools/cli/dot.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>

#include "doppio/proto/doppio.pb.h"
#include "doppio/utils/text.h"

namespace doppio::cli {
namespace {

// With this many alike side by side, such as a model's tables, one box stands for all.
constexpr size_t kFewestStacked = 5;
constexpr size_t kMostListed = 4;

// Users' text inside an HTML label, where Graphviz would also expand \N and its like.
std::string Text(const std::string& raw) {
  constexpr size_t kLongest = 48;
  size_t cut = raw.size() > kLongest ? raw.size() - kLongest + 3 : 0;  // the end tells names apart
  while (cut > 0 && cut < raw.size() && (raw[cut] & 0xc0) == 0x80) ++cut;
  std::string text = cut > 0 ? "..." : "";
  for (const char c : Escape(raw.substr(cut))) {
    text += c == '\\'                                      ? "\\\\"
            : c == '&' || c == '<' || c == '>' || c == '"' ? Format("&#{};", static_cast<int>(c))
                                                           : std::string(1, c);
  }
  return text.empty() ? " " : text;
}

std::string Small(const std::string& html) {
  return Format(R"(<font point-size="10" color="#444444">{}</font>)", html);
}

// Float is the usual type, and goes without saying.
std::string Shape(const BlobFacts& blob) {
  if (!blob.type) return "";
  return " " +
         (blob.type->dtype == DataType::kFloat ? ToString(blob.type->shape) : ToString(*blob.type));
}

const char* Colour(Device device) {
  constexpr std::array kOfGpus = {"#cdebc5", "#fff1b8", "#e3d5f5", "#c9f0ec"};
  return device.is_cpu() ? "#dbe9f6" : kOfGpus[device.index % kOfGpus.size()];
}

class Drawing {
 public:
  Drawing(const NetDef& def, const NetSummary& summary, const std::set<std::string>& weights,
          const std::vector<std::string>& outputs)
      : def_(def), summary_(summary), weights_(weights), outputs_(outputs.begin(), outputs.end()) {
    for (int op = 0; op < def.op_size(); ++op) {
      for (const std::string& name : def.op(op).output()) last_writer_[name] = op;
    }
    FindStacks();
    for (int op = 0; op < def.op_size(); ++op) {
      if (shown_as_[op] != op) continue;
      AddBox(op);
      AddEdgesInto(op);
    }
    AddOutputs();
  }

  std::string Dot() const {
    const std::string title = def_.name().empty() ? "" : Format("<b>{}</b>", Text(def_.name()));
    const char* key = backward_.empty() ? "" : "  (the backward pass is orange and dashed)";
    return Format(R"(digraph net {{
  graph [fontname="Helvetica", labelloc=t, label=<{}{} >, ranksep=0.28, nodesep=0.3];
  node [fontname="Helvetica", fontsize=12, shape=box, style="rounded,filled", color="#55677a", height=0.3];
  edge [fontname="Helvetica", fontsize=10, color="#55677a", arrowsize=0.7];
{}{}}}
)",
                  title, key, forward_, backward_);
  }

 private:
  // Operators stack if they have one type and device, and the same operators before and after.
  void FindStacks() {
    std::vector<std::set<int>> readers(def_.op_size());
    for (int op = 0; op < def_.op_size(); ++op) {
      for (const int producer : summary_.ops[op].producers) {
        if (producer >= 0) readers[producer].insert(op);
      }
    }
    std::map<std::tuple<std::string, std::string, std::vector<int>, std::set<int>>,
             std::vector<int>>
        alike;
    for (int op = 0; op < def_.op_size(); ++op) {
      const NetSummary::Op& facts = summary_.ops[op];
      alike[{def_.op(op).type(), ToString(facts.device), facts.producers, readers[op]}].push_back(
          op);
    }
    shown_as_.resize(def_.op_size());
    std::iota(shown_as_.begin(), shown_as_.end(), 0);
    for (auto& [key, ops] : alike) {
      if (ops.size() < kFewestStacked) continue;
      for (const int op : ops) shown_as_[op] = ops[0];
      stacks_[ops[0]] = std::move(ops);
    }
  }

  // `ids_0 [3]`, or for a stack `ids_0 [3] ... ids_25 [7]`.
  std::string Blob(int op, int i, bool is_input) const {
    const auto one = [&](int of) {
      const NetSummary::Op& facts = summary_.ops[of];
      return is_input ? Text(def_.op(of).input(i)) + Shape(facts.inputs[i])
                      : Text(def_.op(of).output(i)) + Shape(facts.outputs[i]);
    };
    const auto stack = stacks_.find(op);
    const int last = stack == stacks_.end() ? op : stack->second.back();
    const bool has_it = i < (is_input ? def_.op(last).input_size() : def_.op(last).output_size());
    return !has_it || one(last) == one(op) ? one(op) : Format("{} ... {}", one(op), one(last));
  }

  bool IsWeight(int op, int i) const { return weights_.contains(def_.op(op).input(i)); }
  std::string& PartOf(int op) { return def_.op(op).is_gradient_op() ? backward_ : forward_; }
  const char* EdgeStyle(int op) const {
    return def_.op(op).is_gradient_op() ? R"(, color="#c2641c", style=dashed)" : "";
  }

  void AddBox(int op) {
    const OperatorDef& def = def_.op(op);
    const Device device = summary_.ops[op].device;
    const auto stack = stacks_.find(op);
    std::string label = Format("<b>{}</b>", Text(def.type()));
    if (stack != stacks_.end()) label += Format(" &#215; {}", stack->second.size());
    if (!def.name().empty()) label += " " + Small(Text(def.name()));
    if (!device.is_cpu()) label += " " + Small(ToString(device));
    std::vector<std::string> listed;
    for (int i = 0; i < def.input_size(); ++i) {
      if (IsWeight(op, i)) listed.push_back(Blob(op, i, true));
    }
    for (const std::string& line : Shortened(std::move(listed))) label += "<br/>" + Small(line);
    const bool is_backward = def.is_gradient_op();
    PartOf(op) += Format("  op{} [label=<{}>, fillcolor=\"{}\"{}{}];\n", op, label,
                         is_backward && device.is_cpu() ? "#fde3cb" : Colour(device),
                         is_backward ? R"(, color="#c2641c", style="rounded,filled,dashed")" : "",
                         stack == stacks_.end() ? "" : ", peripheries=2");
  }

  static std::vector<std::string> Shortened(std::vector<std::string> lines) {
    if (lines.size() <= kMostListed) return lines;
    return {lines[0], lines[1], Format("... {} more ...", lines.size() - 3), lines.back()};
  }

  // One edge for each operator that it reads from, and one box for the inputs that it is the first
  // to read.
  void AddEdgesInto(int op) {
    const OperatorDef& def = def_.op(op);
    std::map<std::string, std::vector<std::string>> from;
    std::vector<std::string> new_inputs;
    std::set<std::string_view> seen;
    for (int i = 0; i < def.input_size(); ++i) {
      const std::string& name = def.input(i);
      const int producer = summary_.ops[op].producers[i];
      if (!seen.insert(name).second || (producer < 0 && IsWeight(op, i))) continue;
      if (producer >= 0) {
        from[Format("op{}", shown_as_[producer])].push_back(Blob(op, i, true));
      } else if (const auto [box, is_new] = input_box_.emplace(name, op); is_new) {
        new_inputs.push_back(Blob(op, i, true));
      } else {
        from[Format("in{}", box->second)].push_back(Text(name));
      }
    }
    if (!new_inputs.empty()) {
      PartOf(op) += Format(
          "  in{0} [label=<{1}>, fontsize=11, style=filled, fillcolor=white];\n"
          "  in{0} -> op{0};\n",
          op, Join(Shortened(std::move(new_inputs)), "<br/>"));
    }
    for (auto& [source, blobs] : from) {
      PartOf(op) += Format("  {} -> op{} [label=< {} >{}];\n", source, op,
                           Join(Shortened(std::move(blobs)), " <br/> "), EdgeStyle(op));
    }
  }

  void AddOutputs() {
    std::map<int, std::vector<std::string>> of;
    for (const std::string& name : outputs_) {
      const auto writer = last_writer_.find(name);
      if (writer != last_writer_.end())
        of[shown_as_[writer->second]].push_back(Text(name) + Shape(summary_.after.at(name)));
    }
    for (auto& [op, blobs] : of) {
      PartOf(op) += Format(
          "  out{0} [label=<{1}>, fontsize=11, style=\"filled,bold\", fillcolor=white];\n"
          "  op{0} -> out{0} [weight=2{2}];\n",
          op, Join(Shortened(std::move(blobs)), "<br/>"), EdgeStyle(op));
    }
  }

  const NetDef& def_;
  const NetSummary& summary_;
  const std::set<std::string>& weights_;
  std::set<std::string> outputs_;
  std::map<std::string, int> last_writer_;
  std::vector<int> shown_as_;
  std::map<int, std::vector<int>> stacks_;
  std::map<std::string, int> input_box_;
  std::string forward_;
  std::string backward_;
};

}  // namespace

std::string ToDot(const NetDef& def, const NetSummary& summary,
                  const std::set<std::string>& weights, const std::vector<std::string>& outputs) {
  return Drawing(def, summary, weights, outputs).Dot();
}

}  // namespace doppio::cli
