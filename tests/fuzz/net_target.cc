// Parses a net, and runs it as written and through a Predictor. Its fills are its inputs.

#include <algorithm>
#include <filesystem>

#include "doppio/core/io/net_file.h"
#include "doppio/core/net_writer.h"
#include "doppio/core/predictor.h"
#include "doppio/tests/fuzz/targets.h"
#include "doppio/tests/robustness/mutations.h"
#include "doppio/tests/support/nets.h"
#include "doppio/utils/file.h"

namespace doppio::test {
namespace {

void AddInts(OperatorDef& op, const char* name, std::span<const int64_t> values) {
  Argument& arg = *op.add_arg();
  arg.set_name(name);
  arg.mutable_ints()->Add(values.begin(), values.end());
}

NetDef WithFills(const Trial& trial) {
  NetDef net;
  for (int i = 0; i < trial.op.input_size(); ++i) {
    const Tensor& input = trial.inputs[i];
    const Names name = {trial.op.input(i)};
    const bool listed = !IsFloating(input.dtype());
    OperatorDef& fill =
        AddOp(net, nullptr, listed ? "GivenTensorInt64Fill" : "UniformFill", {}, name);
    AddInts(fill, "shape", input.shape());
    if (listed) AddInts(fill, "values", input.To(DataType::kInt64).values<int64_t>());
    if (input.dtype() == (listed ? DataType::kInt64 : DataType::kFloat)) continue;
    fill.set_output(0, name[0] + "_fill");
    Argument& to = *AddOp(net, nullptr, "Cast", {name[0] + "_fill"}, name).add_arg();
    to.set_name("to");
    to.set_s(ToString(input.dtype()));
  }
  *net.add_op() = trial.op;
  return net;
}

// What the fusions look for, state, and files.
std::vector<NetDef> WholeNets() {
  const std::vector<std::string> fills = {"UniformFill  x shape=[3,4]",
                                          "UniformFill  w shape=[4,4]", "UniformFill  b shape=[4]",
                                          "GivenTensorInt64Fill  i shape=[4] values=[0,3,1,2]",
                                          "GivenTensorIntFill  l shape=[3] values=[1,0,3]"};
  std::vector<NetDef> nets;
  for (const std::vector<std::string>& rest : std::vector<std::vector<std::string>>{
           {"FC x,w,b h", "Relu h h", "FC h,w,b y", "Sigmoid y z"},
           {"Mul x,x h", "Add h,x h", "Tanh h g", "Scale g y scale=2.0"},
           {"SparseLengthsSum w,i,l e", "SparseLengthsSum w,i,l f",
            "Concat x,e,f c,s axis=1 add_axis=1", "BatchMatMul c,c z trans_b=1", "Flatten z v",
            "BatchGather v,i p", "Concat x,p y,t axis=1"},
           {"ReduceFrontSum x g", "Add b,g b", "Reshape b y,s shape=[2,2]", "Transpose y z"},
           {"Save x,i  db='a' chunk_size=5", "Load  x,i db='a'", "Gather w,i y"}}) {
    nets.push_back(MakeNet(fills));
    nets.back().MergeFrom(MakeNet(rest));
  }
  return nets;
}

std::vector<std::string> Seeds() {
  std::vector<std::string> seeds;
  for (const NetDef& net : WholeNets()) {
    seeds.push_back(net.SerializeAsString());
    WriteNet(FuzzFolder() + "/seed.pbtxt", net);
    seeds.emplace_back(MappedFile(FuzzFolder() + "/seed.pbtxt").bytes);
  }
  for (const OperatorEntry* entry : AllOperators()) {
    if (!entry->schema.has_effect())
      seeds.push_back(WithFills(FirstTrials(entry->schema)[0]).SerializeAsString());
  }
  return seeds;
}

std::string Run(std::string_view bytes) {
  const NetDef def = ParseNet(bytes);
  if (def.op().empty() || def.op().rbegin()->output().empty()) return "";
  const std::string& output = def.op().rbegin()->output(0);
  PredictorOptions options;
  options.warn = [](const std::string&) {};
  options.db_folder = FuzzFolder() + "/db";
  std::filesystem::remove_all(options.db_folder);
  std::filesystem::create_directory(options.db_folder);

  NetDef init, rest = def;
  rest.clear_op();
  for (const OperatorDef& op : def.op())
    *(op.input().empty() && op.type() != "Load" ? init : rest).add_op() = op;
  NamedTensors weights = RunInitNet(init, options);
  {
    Workspace workspace;
    for (const auto& [name, tensor] : weights) workspace.Feed(name, tensor);
    Net& net = workspace.CreateNet(rest, options);
    // The optimizer gets its turn at a net that fails, too.
    std::ignore = Refuses([&] { net.CheckTypes(); }, "");
    std::ignore = Refuses([&] { net.Run(); }, "");
  }
  NamedTensors inputs;
  Names names;
  for (const auto& named : weights) {
    if (!named.first.starts_with('x') && named.first != "i" && named.first != "l") continue;
    inputs.push_back(named);
    names.push_back(named.first);
  }
  const Predictor predictor(rest, std::move(weights), names, {output}, options);
  std::vector<Tensor> results;
  for (int call = 0; call < 2; ++call) predictor.Run(inputs, results);
  return Format("{} {} {}", def.op().rbegin()->type(), results[0].dtype(),
                results[0].numel() == 0 ? "empty" : "");
}

// In every fill, whose listed values follow.
void ReplaceSize(NetDef& net, int64_t from, int64_t to) {
  for (OperatorDef& op : *net.mutable_op()) {
    if (op.arg().empty() || op.arg(0).name() != "shape") continue;
    std::ranges::replace(*op.mutable_arg(0)->mutable_ints(), from, to);
    double count = 1;
    for (const int64_t size : op.arg(0).ints()) count *= size;
    if (op.arg_size() > 1 && op.arg(1).name() == "values" && count >= 0 && count <= 1024)
      op.mutable_arg(1)->mutable_ints()->resize(count, 0);
  }
}

void MutateNet(NetDef& net, Random& random) {
  static const std::vector<const OperatorEntry*> kOperators = AllOperators();
  Names blobs = {"new"};
  std::vector<int64_t> sizes = {1};
  for (const OperatorDef& op : net.op()) {
    blobs.insert(blobs.end(), op.output().begin(), op.output().end());
    if (!op.arg().empty())
      sizes.insert(sizes.end(), op.arg(0).ints().begin(), op.arg(0).ints().end());
  }
  const int at = OneIn(random, 2) ? net.op_size() - 1 : random.Int(0, net.op_size() - 1);
  OperatorDef& op = *net.mutable_op(at);
  const Schema& other = Pick(random, kOperators)->schema;
  const int how = random.Int(0, 11);
  if (how < 3) MutateArgument(op, FindOperator(op.type()).schema, random);
  if (how == 3 || how == 4) ReplaceSize(net, Pick(random, sizes), OddSize(random));
  if (how == 5 && op.input_size() > 0) Pick(random, *op.mutable_input()) = Pick(random, blobs);
  if (how == 6 && op.output_size() > 0) Pick(random, *op.mutable_output()) = Pick(random, blobs);
  if (how == 7) (OneIn(random, 2) ? op.add_input() : op.add_output())->assign(Pick(random, blobs));
  if (how == 8) op.set_type(other.name());
  if (how == 9) net.mutable_op()->DeleteSubrange(at, 1);
  if (how == 10) *net.add_op() = op;
  if (how == 11) {
    OperatorDef& added = AddOp(net, nullptr, other.name(), {}, {});
    for (int i = 0; i < other.inputs().min; ++i) added.add_input(Pick(random, blobs));
    for (int i = 0; i < other.outputs().min; ++i) added.add_output(Format("z{}", blobs.size() + i));
  }
}

bool MutateBytes(std::string& bytes, Random& random) try {
  NetDef net = ParseNet(bytes);
  if (net.op().empty()) return false;
  MutateNet(net, random);
  bytes = net.SerializePartialAsString();
  return true;
} catch (const Error&) {
  return false;
}

}  // namespace

FuzzTarget NetTarget() { return {"net", Seeds, Run, MutateBytes}; }

}  // namespace doppio::test
