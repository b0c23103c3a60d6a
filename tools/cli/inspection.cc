#include "tools/cli/inspection.h"

#include <algorithm>

#include "doppio/core/io/net_file.h"
#include "doppio/core/predictor.h"
#include "doppio/utils/file.h"
#include "doppio/utils/text.h"
#include "tools/cli/flags.h"
#include "tools/cli/generate.h"
#include "tools/cli/inputs.h"
#include "tools/cli/setup.h"

namespace doppio::cli {
namespace {

bool HasProblem(const NetSummary& summary) {
  return std::ranges::any_of(summary.findings, &NetSummary::Finding::is_problem);
}

// Caffe2's exporters give each input a value of one element or none in the init net. It shows by
// the operator that cannot take it.
bool ForgetPlaceholders(const NetDef& def, const NetSummary& summary, Facts& known,
                        const std::set<std::string>& fed) {
  bool any = false;
  for (const NetSummary::Finding& finding : summary.findings) {
    if (!finding.is_problem || finding.op < 0 || def.op(finding.op).input().empty()) continue;
    const std::string& name = def.op(finding.op).input(0);
    const auto blob = known.find(name);
    if (blob == known.end() || fed.contains(name) || !blob->second.type ||
        Product(blob->second.type->shape) > 1 || summary.ops[finding.op].producers[0] >= 0) {
      continue;
    }
    known.erase(blob);
    any = true;
  }
  return any;
}

// With inputs in files, one that is still missing may be a misspelt blob.
std::string WhatFilesLack(const NetSummary& summary) {
  const std::vector<std::string>& missing = summary.missing;
  std::vector<std::string> others;
  for (const auto& [name, facts] : summary.after) {
    if (name != missing[0]) others.push_back(name);
  }
  return Format("no file gives {}{}, which the net reads{}", Quote(missing[0]),
                missing.size() > 1 ? Format(" and {} more", missing.size() - 1) : "",
                Suggestion(missing[0], others));
}

}  // namespace

std::string ToString(const BlobFacts& blob) { return blob.type ? ToString(*blob.type) : "?"; }

void Inspection::AddFindings(const std::string& file, const NetSummary& of,
                             const std::vector<int>& at) {
  for (const NetSummary::Finding& finding : of.findings) {
    const bool has_line = finding.op >= 0 && !at.empty();
    findings.push_back({Format("{}{}: {}", Escape(file),
                               has_line ? Format(":{}", at[finding.op]) : "", finding.message),
                        finding.is_problem});
  }
}

Facts Inspection::FactsOfInitNet() {
  if (FLAGS_init_net.empty()) return {};
  std::vector<int> init_lines;
  const NetDef init = ReadNet(FLAGS_init_net, &init_lines);
  NetSummary made = Summarize(init, {}, {.counts_flops = false});
  for (const std::string& name : made.missing) {
    made.findings.push_back(
        {-1, Format("the init net reads {}, which it does not make", Quote(name)), true});
  }
  AddFindings(FLAGS_init_net, made, init_lines);
  // Only its file knows what Load brings.
  if (!HasProblem(made) && std::ranges::contains(init.op(), "Load", &OperatorDef::type)) {
    NetOptions options = OptionsFromFlags();
    options.device = Device::Cpu();
    options.warn = [](const std::string&) {};
    AboutFile(FLAGS_init_net, [&] {
      for (const auto& [name, tensor] : RunInitNet(init, options))
        made.after[name] = BlobFacts::Of(tensor);
    });
  }
  return std::move(made.after);
}

Inspection::Inspection(const std::string& file) {
  def = ReadNet(file, &lines);
  DOPPIO_ENFORCE(def.op_size() > 0, "{}: the net has no operators", Escape(file));
  const SummaryOptions options = {.device = OptionsFromFlags().device, .guess = InputCandidates};
  Facts known = FactsOfInitNet();
  for (const auto& [name, tensor] : ReadWeights()) known[name] = BlobFacts::Of(tensor);
  const NamedTensors given = ReadInputsAndFirstBatch();
  std::set<std::string> fed;
  for (const auto& [name, tensor] : given) {
    known[name] = BlobFacts::Of(tensor);
    fed.insert(name);
  }

  summary = Summarize(def, known, options);
  if (ForgetPlaceholders(def, summary, known, fed)) summary = Summarize(def, known, options);
  if (HasProblem(summary) && !given.empty()) {
    const TypeSet types = BestNarrowing(def, known, {given.begin(), given.end()}, options);
    for (const auto& [name, tensor] : given) {
      if (types.contains(tensor.dtype())) known[name] = BlobFacts::Of(Narrowed(tensor));
    }
    summary = Summarize(def, known, options);
  }
  AddFindings(file, summary, lines);
  if (!summary.missing.empty() && !(FLAGS_input_file.empty() && FLAGS_batches.empty()))
    findings.push_back({Format("{}: {}", Escape(file), WhatFilesLack(summary)), false});

  inputs = summary.missing;
  for (const std::string& name : summary.given) {
    fed.contains(name) ? inputs.push_back(name) : void(weights.insert(name));
  }
  outputs = FLAGS_output.empty() ? DefaultOutputs(def) : Split(FLAGS_output, ',');
  if (FLAGS_output == "*") {
    outputs.clear();
    for (const auto& [name, facts] : summary.after) outputs.push_back(name);
  }
  for (const std::string& name : outputs) {
    if (FLAGS_output.empty() || summary.after.contains(name)) continue;
    findings.push_back(
        {Format("{}: the output {} is not a blob of the net", Escape(file), Quote(name)), true});
  }
}

}  // namespace doppio::cli
