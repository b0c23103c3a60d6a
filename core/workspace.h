#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "doppio/core/tensor.h"

namespace doppio {

class Net;
class NetDef;
class OperatorDef;

// A named slot of a workspace. Its address, and its Tensor's, never change.
class Blob {
 public:
  bool empty() const { return !tensor_.defined(); }
  const Tensor& tensor() const { return tensor_; }
  Tensor& mutable_tensor() { return tensor_; }

 private:
  Tensor tensor_;
};

struct NetOptions {
  // Overrides the placement that the net was saved with.
  std::optional<Device> device;
  // Receives each warning once. By default they go to the standard error stream.
  std::function<void(const std::string&)> warn;
  // Save and Load reach only the files in this folder and below.
  std::string db_folder = ".";

  // For a Predictor's nets. With the first, errors name operators by their debug_info. With the
  // second, CPU blobs that are neither among these nor inputs share memory, and cannot be fetched.
  // With the third, operators on a GPU are replayed as CUDA graphs.
  bool rewritten = false;
  std::optional<std::vector<std::string>> kept_blobs = {};
  bool replays = false;
};

// Blobs by name, and the nets that run on them. One thread at a time may use a workspace; several
// workspaces may run at once, also with one parent that none of them writes to.
class Workspace {
 public:
  Workspace();
  // Sees the parent's blobs as its own, and creates new ones locally. The parent must outlive it.
  explicit Workspace(Workspace* parent);
  ~Workspace();

  // Returns the blob of that name, which is made, empty, if there is none.
  Blob& CreateBlob(std::string_view name);
  // Null if there is none.
  Blob* FindBlob(std::string_view name);
  bool HasBlob(std::string_view name) const;
  // In name order, the parent's included.
  std::vector<std::string> Blobs() const;

  // Sets a blob without copying the values. No net will write to memory that the caller shares.
  void Feed(std::string_view name, Tensor tensor);
  // Fails if the blob is missing or empty. The reference follows the blob; copy the Tensor, which
  // is cheap, to keep this run's values.
  const Tensor& Fetch(std::string_view name) const;

  // Validates a net and keeps it under its name, replacing any other. What it reads must exist, be
  // written by an earlier operator, or be among its external inputs, which can be fed later. A
  // refused net leaves the workspace as it was.
  Net& CreateNet(const NetDef& def, const NetOptions& options = {});
  void RunNet(std::string_view name);
  void RunNetOnce(const NetDef& def, const NetOptions& options = {});
  void RunOperatorOnce(const OperatorDef& def, const NetOptions& options = {});

 private:
  const Blob* Find(std::string_view name) const;

  Workspace* parent_ = nullptr;
  std::map<std::string, Blob, std::less<>> blobs_;
  std::map<std::string, std::unique_ptr<Net>, std::less<>> nets_;
};

}  // namespace doppio
