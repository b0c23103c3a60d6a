#pragma once

#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "doppio/core/device.h"
#include "doppio/core/gradient.h"
#include "doppio/proto/doppio.pb.h"

// Small steps of writing a NetDef.
namespace doppio {

using Names = std::vector<std::string>;

// Appends an operator. A null `device` leaves it where the net is.
OperatorDef& AddOp(NetDef& net, const DeviceOption* device, const std::string& type,
                   const Names& inputs, const Names& outputs,
                   const GradientBuilder::Args& args = {});

// The operator's own device option, or null.
const DeviceOption* DeviceOf(const OperatorDef& op);

// Where an option places an operator, whether or not this machine has that device. Doppio runs
// those saved for kinds of device that it does not have on the CPU.
Device SavedDevice(const DeviceOption& option);
void Place(OperatorDef& op, Device device);

// What the net reads before it writes it, in that order.
Names InputsOf(const NetDef& net);

// Adds to the net's external inputs, if it lists them and lacks this one.
void DeclareInputs(NetDef& net, const Names& names);

// Hands out blob names that no net uses yet.
class FreshNames {
 public:
  void Avoid(const NetDef& net);
  // False if it is taken already.
  bool Take(const std::string& name) { return taken_.insert(name).second; }
  // `stem`, or `stem` with a number.
  std::string Make(const std::string& stem);

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> last_number_;
};

}  // namespace doppio
