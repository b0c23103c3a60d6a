#include "doppio/core/io/net_file.h"
#include "doppio/core/net.h"
#include "doppio/proto/doppio.pb.h"
#include "doppio/tests/support/support.h"
#include "doppio/utils/text.h"

namespace doppio::test {
namespace {

// From "axes=[0,2]" to "arg { name: 'axes' ints: [0,2] }".
std::string ArgumentText(const std::string& word) {
  const std::string name = word.substr(0, word.find('=')), value = word.substr(name.size() + 1);
  const bool list = value.starts_with('[');
  const char* field = value.contains('\'')                       ? (list ? "strings" : "s")
                      : value.find_first_of(".en") != value.npos ? (list ? "floats" : "f")
                                                                 : (list ? "ints" : "i");
  return Format("arg {{ name: '{}' {}: {} }} ", name, field, value);
}

}  // namespace

Net& CreateNet(Workspace& workspace, const std::string& text, Device device) {
  return workspace.CreateNet(ParseNet(text), {device, {}});
}

OpRunner::OpRunner(Device device, std::string type, std::string args, int num_outputs)
    : device_(device), type_(std::move(type)), args_(std::move(args)) {
  for (int i = 0; i < num_outputs; ++i) outputs_.push_back(Format("y{}", i));
}

OpRunner& OpRunner::InPlace(int input, int output) {
  outputs_[output] = Format("x{}", input);
  return *this;
}

std::string OpRunner::NetText(int num_inputs) const {
  std::string text = Format("op {{ type: '{}' ", type_);
  for (int i = 0; i < num_inputs; ++i) text += Format("input: 'x{}' ", i);
  for (const std::string& output : outputs_) text += Format("output: '{}' ", output);
  for (const std::string& word : Split(args_, ' ')) text += word.empty() ? "" : ArgumentText(word);
  return text + "}";
}

std::vector<Tensor> OpRunner::Run(const std::vector<Tensor>& inputs) {
  for (size_t i = 0; i < inputs.size(); ++i) workspace_.Feed(Format("x{}", i), inputs[i]);
  if (!net_) net_ = &CreateNet(workspace_, NetText(inputs.size()), device_);
  for (const Net::Input& input : net_->inputs()) {
    workspace_.Feed(input.name, workspace_.Fetch(input.name).To(input.device));
  }
  net_->Run();
  std::vector<Tensor> outputs;
  outputs.reserve(outputs_.size());
  for (const std::string& name : outputs_) {
    outputs.push_back(workspace_.Fetch(name).To(Device::Cpu()).Clone());
  }
  return outputs;
}

int64_t OpRunner::AllocationsOfWarmRun() {
  const int64_t before = AllocationCount();
  net_->Run();
  return AllocationCount() - before;
}

Tensor RunOp(Device device, const std::string& type, const std::vector<Tensor>& inputs,
             const std::string& args) {
  return OpRunner(device, type, args).Run(inputs)[0];
}

}  // namespace doppio::test
