#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "doppio/core/node.h"

namespace doppio {

// When each blob of a net is in use, and what follows for its memory.
class BlobLifetimes {
 public:
  explicit BlobLifetimes(std::span<const std::unique_ptr<Node>> nodes);

  // Whether output i of `op` may be a view of its input i: nothing overwrites either afterwards.
  bool MayView(int op, int i) const;

  bool HasOneWriter(std::string_view blob) const { return uses_.at(blob).writers == 1; }

  // For each blob that can take over the memory of one that is no longer needed, the first blob
  // that had that memory. Inputs, views, what they view, and the `kept` blobs keep their own. So do
  // those of operators on a GPU, whose graphs need each blob to stay as it is from run to run.
  std::unordered_map<std::string_view, std::string_view> Reuse(
      const std::vector<std::string>& kept) const;

 private:
  struct Uses {
    int first = -1;
    int last = -1;
    int last_write = -1;
    bool is_input = false;
    int writers = 0;
  };

  std::span<const std::unique_ptr<Node>> nodes_;
  std::unordered_map<std::string_view, Uses> uses_;
};

}  // namespace doppio
