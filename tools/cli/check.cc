// A summary of a net, and all its problems at once.

#include <algorithm>
#include <cstdio>
#include <span>

#include "doppio/utils/text.h"
#include "tools/cli/commands.h"
#include "tools/cli/flags.h"
#include "tools/cli/inspection.h"
#include "tools/cli/json.h"
#include "tools/cli/setup.h"

namespace doppio::cli {
namespace {

struct Totals {
  explicit Totals(const Inspection& net) {
    for (const std::string& name : net.weights) {
      if (const std::optional<TensorType>& type = net.summary.before.at(name).type) {
        parameters += Product(type->shape);
        weight_bytes += static_cast<double>(Product(type->shape)) * SizeOf(type->dtype);
      }
    }
    for (const NetSummary::Op& op : net.summary.ops) {
      flops += op.flops;
      unsized += std::ranges::any_of(op.outputs, [](const BlobFacts& blob) { return !blob.type; });
    }
  }

  double parameters = 0;
  double weight_bytes = 0;
  double flops = 0;
  // The operators with an output whose shape is not known.
  int unsized = 0;
};

std::string Scaled(double amount, double step, std::span<const char* const> units) {
  size_t unit = 0;
  for (; amount >= 999.5 && unit + 1 < units.size(); ++unit) amount /= step;
  return Format("{:.3g}{}", amount, units[unit]);
}

std::string Bytes(double bytes) {
  return Scaled(bytes, 1024, {{" bytes", " KiB", " MiB", " GiB", " TiB", " PiB"}});
}
std::string Count(double count) {
  return Scaled(count, 1000, {{"", " thousand", " million", " billion", " trillion"}});
}

BlobFacts FactsOf(const Facts& facts, const std::string& name) {
  const auto found = facts.find(name);
  return found == facts.end() ? BlobFacts() : found->second;
}

void PrintBlobs(const char* title, const std::vector<std::string>& names, const Facts& facts) {
  size_t width = 0;
  for (const std::string& name : names) width = std::max(width, Escape(name).size());
  fmt::print("\n{}:{}\n", title, names.empty() ? " none" : "");
  for (const std::string& name : names) {
    const BlobFacts blob = FactsOf(facts, name);
    fmt::print("  {:<{}}  {}{}\n", Escape(name), std::min<size_t>(width, 40), ToString(blob),
               blob.assumed ? " (assumed)" : "");
  }
}

void PrintOperators(const Inspection& net) {
  size_t width = 0;
  for (const NetSummary::Op& op : net.summary.ops) width = std::max(width, op.label.size());
  fmt::print("Operators:\n");
  for (int i = 0; i < net.def.op_size(); ++i) {
    const NetSummary::Op& op = net.summary.ops[i];
    std::vector<std::string> outputs(op.outputs.size());
    for (size_t j = 0; j < outputs.size(); ++j)
      outputs[j] = Format("{}: {}", Escape(net.def.op(i).output(j)), ToString(op.outputs[j]));
    fmt::print("  {:<{}}  {:<7} {}\n", op.label, std::min<size_t>(width, 48), ToString(op.device),
               Join(outputs, ", "));
  }
}

void PrintReport(const Inspection& net) {
  PrintOperators(net);
  PrintBlobs("Weights", {net.weights.begin(), net.weights.end()}, net.summary.before);
  PrintBlobs("Inputs to feed", net.inputs, net.summary.before);
  PrintBlobs("Outputs", net.outputs, net.summary.after);
  const Totals totals(net);
  fmt::print("\nParameters:  {} in {} tensors\n", Count(totals.parameters), net.weights.size());
  fmt::print("FLOPs:       {} a run, in products and convolutions\n", Count(totals.flops));
  fmt::print("Memory:      {} of weights, and up to {} of live activations\n",
             Bytes(totals.weight_bytes), Bytes(net.summary.peak_bytes));
  if (totals.unsized > 0) {
    fmt::print("These leave out {} of {} operators, whose shapes are not known.{}\n",
               totals.unsized, net.def.op_size(),
               net.summary.missing.empty()
                   ? ""
                   : " Weights, and inputs by --input_file or --input_dims, tell more.");
  }
}

Json AsJson(const std::string& name, const BlobFacts& blob) {
  Json object = {{"name", name}, {"dtype", nullptr}, {"shape", nullptr}, {"assumed", blob.assumed}};
  if (!blob.type) return object;
  object["dtype"] = ToString(blob.type->dtype);
  object["shape"] = std::vector(blob.type->shape.begin(), blob.type->shape.end());
  return object;
}

void PrintJson(const Inspection& net) {
  const Totals totals(net);
  const auto list = [](const auto& names, const Facts& facts) {
    Json blobs = Json::array();
    for (const std::string& name : names) blobs.push_back(AsJson(name, FactsOf(facts, name)));
    return blobs;
  };
  Json report = {{"inputs", list(net.inputs, net.summary.before)},
                 {"outputs", list(net.outputs, net.summary.after)},
                 {"weights", list(net.weights, net.summary.before)},
                 {"parameters", totals.parameters},
                 {"weight_bytes", totals.weight_bytes},
                 {"activation_bytes", net.summary.peak_bytes},
                 {"flops", totals.flops},
                 {"operators", Json::array()},
                 {"problems", Json::array()},
                 {"warnings", Json::array()}};
  for (int i = 0; i < net.def.op_size(); ++i) {
    const NetSummary::Op& op = net.summary.ops[i];
    Json outputs = Json::array();
    for (size_t j = 0; j < op.outputs.size(); ++j)
      outputs.push_back(AsJson(net.def.op(i).output(j), op.outputs[j]));
    report["operators"].push_back({{"type", net.def.op(i).type()},
                                   {"line", net.lines.empty() ? Json() : Json(net.lines[i])},
                                   {"device", ToString(op.device)},
                                   {"flops", op.flops},
                                   {"outputs", outputs}});
  }
  for (const Inspection::Finding& finding : net.findings)
    report[finding.is_problem ? "problems" : "warnings"].push_back(finding.message);
  fmt::print("{}\n", report.dump(-1, ' ', true, Json::error_handler_t::replace));
}

}  // namespace

void Check(const std::string& net_file) {
  const Inspection net(NetFile(net_file));
  FLAGS_json ? PrintJson(net) : PrintReport(net);
  std::fflush(stdout);
  int problems = 0;
  for (const Inspection::Finding& finding : net.findings) {
    fmt::print(stderr, "{}{}\n", finding.is_problem ? "" : "warning: ", finding.message);
    problems += finding.is_problem;
  }
  DOPPIO_ENFORCE(problems == 0, "{} problem{}", problems, problems == 1 ? "" : "s");
  if (!FLAGS_json) fmt::print("\nNo problems found.\n");
}

}  // namespace doppio::cli
