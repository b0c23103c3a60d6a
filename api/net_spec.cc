#include "doppio/api/net_spec.h"

#include "doppio/core/io/net_file.h"
#include "doppio/core/net.h"
#include "doppio/core/net_writer.h"

namespace doppio {

NetSpec::NetSpec() : NetSpec(NetDef()) {}
NetSpec::NetSpec(NetDef def) : def_(std::make_unique<NetDef>(std::move(def))) {}
NetSpec::NetSpec(const NetSpec& other) : NetSpec(*other.def_) {}
NetSpec::~NetSpec() = default;

NetSpec& NetSpec::operator=(const NetSpec& other) {
  if (this != &other) *def_ = *other.def_;
  return *this;
}

NetSpec NetSpec::Read(const std::string& path) { return NetSpec(ReadNet(path)); }
NetSpec NetSpec::Parse(std::string_view bytes) { return NetSpec(ParseNet(bytes)); }
void NetSpec::Write(const std::string& path) const { WriteNet(path, *def_); }

NetSpec& NetSpec::Add(const std::string& type, const Names& inputs, const Names& outputs,
                      const Args& args) {
  NetDef made;
  OperatorDef named;
  named.set_type(type);
  AboutOperator(OperatorLabel(named, def_->op_size()),
                [&] { AddOp(made, nullptr, type, inputs, outputs, {args.begin(), args.end()}); });
  *def_->add_op() = std::move(*made.mutable_op(0));
  return *this;
}

NetSpec& NetSpec::On(Device device) {
  DOPPIO_ENFORCE(def_->op_size() > 0, "there is no operator to place on {}", device);
  Place(*def_->mutable_op()->rbegin(), device);
  return *this;
}

}  // namespace doppio
