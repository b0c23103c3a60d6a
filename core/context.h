#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "doppio/core/device.h"
#include "doppio/core/fault.h"
#include "doppio/core/storage.h"
#include "doppio/utils/thread_pool.h"

namespace doppio {

class Workspace;

// What an operator may know of the net that runs it.
struct NetState {
  // How many runs came before this one. Random operators draw by it, and keep no state of their
  // own, so setting it resumes them.
  int64_t iteration = 0;
  // For Save and Load: the folder that their files must be in, and where new blobs go.
  std::string db_folder;
  Workspace* workspace = nullptr;
};

// For a context that serves no net.
extern const NetState kNoNet;

// One net's handle on one device. Kernels are overloaded on the two kinds.
class DeviceContext {
 public:
  struct Fault {
    int op;
    ValueCheck check;
    int64_t position;
    int64_t value;
  };

  Device device() const { return device_; }
  const NetState& net() const { return net_; }

  // The sink for one check in this run. Call it in Run, in the same order on both devices.
  FaultSink Guard(const ValueCheck& check);

  // For the net: names the operator whose guards follow, and collects what they caught. Collecting
  // waits for the device.
  void set_current_op(int op) { current_op_ = op; }
  int num_guards() const { return guards_.size(); }
  std::optional<Fault> TakeFault();
  // For replaying a CUDA graph, whose kernels report under the numbers of the captured run.
  std::span<const Fault> guards() const { return guards_; }
  void RepeatGuards(std::span<const Fault> guards) {
    guards_.insert(guards_.end(), guards.begin(), guards.end());
  }

 protected:
  DeviceContext(Device device, const NetState& net) : device_(device), net_(net) {}

  std::vector<Fault> guards_;
  Scratch record_;

 private:
  void ClearRecord();

  Device device_;
  const NetState& net_;
  int current_op_ = 0;
};

class CPUContext final : public DeviceContext {
 public:
  explicit CPUContext(const NetState& net = kNoNet) : DeviceContext(Device::Cpu(), net) {}

  // Whether TakeFault has one to give. If not, the guards so far are done with.
  bool HasFault() {
    if (guards_.empty()) return false;
    if (*record_.data<FaultSink::Word>() != FaultSink::kClear) return true;
    guards_.clear();
    return false;
  }
};

// Its kernels are queued on the device's stream; see core/cuda/launch.cuh.
class CUDAContext final : public DeviceContext {
 public:
  explicit CUDAContext(Device device, const NetState& net = kNoNet) : DeviceContext(device, net) {}
};

// Calls body(i) for each i in [0, size), in any order. With the CUDA overload in launch.cuh, one
// functor serves both devices. `bytes` is roughly what one call reads and writes.
template <class Body>
void ForEachIndex(CPUContext&, int64_t size, int64_t bytes, const Body& body) {
  ParallelFor(size, GrainForBytes(bytes), [&](int64_t begin, int64_t end) {
    const Body local = body;  // in registers, whatever it writes to
    for (int64_t i = begin; i < end; ++i) local(i);
  });
}

}  // namespace doppio
